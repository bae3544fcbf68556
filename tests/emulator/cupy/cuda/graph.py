import emulated_gpus as gpus


class Graph:
    def __init__(self, *args):
        (self._work,) = args

    def launch(self, stream=None):
        for each in self._work:
            gpus.queue(stream.ptr).add(each)

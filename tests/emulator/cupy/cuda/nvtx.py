timeline = []


def Mark(message, id_color=-1):
    timeline.append(("mark", message))


def RangePush(message, id_color=-1):
    timeline.append(("push", message))


def RangePop():
    timeline.append(("pop",))

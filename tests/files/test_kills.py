"""A save that is killed at any moment loses nothing."""

from processes import run

# Children are forked, since 200 interpreters would take minutes to start.
KILLS = """
    import os, random, signal, time

    def state(step):
        return {"step": step, "weights": [rl.full([50_000], step) for _ in range(8)]}

    path, generator = os.environ["CHECKPOINT"], random.Random(0)
    started = time.perf_counter()
    rl.save(state(0), path)
    duration, last = time.perf_counter() - started, 0
    rl.save(state(0), path)
    for _ in range(200):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            for step in range(last + 1, last + 10_000):
                value = state(step)
                os.write(writing, b"s")
                rl.save(value, path)
            os._exit(0)
        os.close(writing)
        os.read(reading, 1)
        time.sleep(generator.uniform(0, min(duration, 0.03)))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        finished = last + len(os.read(reading, 10_000))
        os.close(reading)
        found = rl.load(path)
        last = found["step"]
        assert last in (finished, finished + 1) and all((each == last).all() for each in found["weights"])
    print("whole")
"""


def test_200_kills(tmp_path):
    assert run(KILLS, CHECKPOINT=tmp_path / "model.pt") == "whole"

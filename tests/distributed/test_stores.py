"""Every kind of store gives the answers that PyTorch's do."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import jobs
import pytest

import rushlight.distributed as dist

BRIEF = timedelta(seconds=0.05)


@pytest.fixture(params=["hash", "prefix", "file", "tcp"])
def opener(request, tmp_path):
    """Gives a new handle on one store each time."""
    shared, master = dist.HashStore(), dist.TCPStore("127.0.0.1", 0, is_master=True)
    return {
        "hash": lambda: shared,
        "prefix": lambda: dist.PrefixStore("mine", shared),
        "file": lambda: dist.FileStore(str(tmp_path / "store")),
        "tcp": lambda: dist.TCPStore("127.0.0.1", master.port),
    }[request.param]


def test_what_one_handle_writes_another_reads(opener):
    first, second = opener(), opener()
    first.multi_set(["é\n", "bytes"], ["ü", bytes(range(256))])
    second.append("é\n", "!")
    assert second.multi_get(["é\n", "bytes"]) == ["ü!".encode(), bytes(range(256))]
    assert (first.add("n", 5), second.add("n", -7), first.get("n")) == (5, -2, b"-2")
    tries = [("old", "a"), ("", "b"), ("old", "c"), ("b", "d")]
    assert [first.compare_set("k", *each) for each in tries] == [b"old", b"b", b"b", b"d"]
    assert (first.delete_key("k"), second.delete_key("k"), first.num_keys()) == (True, False, 3)
    assert first.check(["n", "bytes"]) and not first.check(["n", "k"])
    with pytest.raises(ValueError):
        first.add("bytes", 1)
    with pytest.raises(TypeError, match="str or bytes"):
        first.set("n", 3)


def test_counting_is_atomic(opener):
    def count(store):
        return [store.add("n", 1) for _ in range(50)]

    with ThreadPoolExecutor(4) as threads:
        assert sorted(sum(threads.map(count, [opener() for _ in range(4)]), [])) == list(range(1, 201))


def test_waiting(opener):
    store = opener()
    threading.Timer(0.05, opener().set, ["late", "here"]).start()
    assert store.get("late") == b"here"
    store.set_timeout(BRIEF)
    for wait in (lambda: store.get("never"), lambda: store.wait(["late", "never"])):
        with pytest.raises(dist.DistStoreError, match="timed out.*never"):
            wait()


def test_a_file_goes_with_its_last_user_and_another_file_is_left_alone(tmp_path):
    stores = [dist.FileStore(str(tmp_path / "store"), 2) for _ in range(2)]
    for is_there in (True, False):
        stores.pop()
        assert (tmp_path / "store").exists() == is_there
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(dist.DistStoreError, match="holds something else"):
        dist.FileStore(str(tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_port_that_is_taken_and_workers_that_do_not_come():
    master = dist.TCPStore("127.0.0.1", 0, is_master=True)
    with pytest.raises(dist.DistNetworkError, match="cannot listen"):
        dist.TCPStore("127.0.0.1", master.port, is_master=True)
    with pytest.raises(dist.DistStoreError, match="only 1 of 2"):
        dist.TCPStore("127.0.0.1", 0, 2, is_master=True, timeout=timedelta(seconds=1))


def test_ranks_meet_through_a_store(tmp_path):
    code = """
        def main(rank, path):
            dist.init_process_group("gloo", store=dist.FileStore(path, 2), rank=rank, world_size=2)
            dist.all_reduce(total := rl.tensor(rank + 1))
            sys.stdout.write(f"{total.item()}\\n")
            dist.destroy_process_group()

        if __name__ == "__main__":
            rl.multiprocessing.spawn(main, (sys.argv[1],), 2)
    """
    assert jobs.output(sys.executable, jobs.script(tmp_path, code), tmp_path / "store").split() == ["3", "3"]

import copy
import multiprocessing
import pickle

import ml_dtypes
import numpy as np
import pytest

import rushlight as rl


class Tagged(rl.Tensor):
    __slots__ = ("slot",)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: rl.tensor([[1.5, -20], [0, 3]]), "tensor([[  1.5000, -20.0000],\n        [  0.0000,   3.0000]])"),
        (lambda: rl.tensor([1e-5, float("inf")]), "tensor([1.0000e-05,        inf])"),
        (lambda: rl.tensor([1 + 2j, 3 - 4j]), "tensor([1.+2.j, 3.-4.j])"),
        (lambda: rl.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (lambda: rl.empty(0, 3, dtype=rl.int64), "tensor([], size=(0, 3), dtype=torch.int64)"),
        (lambda: rl.empty(2, device="meta"), "tensor(..., device='meta', size=(2,))"),
        (lambda: rl.ones(2, requires_grad=True)[0], "tensor(1., grad_fn=<SelectBackward0>)"),
        (lambda: Tagged([1]), "Tagged([1.])"),
    ],
)
@pytest.mark.host
def test_printing(make, text):
    assert repr(make()) == text


@pytest.mark.host
def test_a_scalar_formats_as_its_number():
    assert f"{rl.tensor(1.5)} {rl.tensor(2.0):.2f} {rl.tensor([1])}" == "1.5 2.00 tensor([1])"


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_finfo(name):
    ours, theirs = rl.finfo(getattr(rl, name)), ml_dtypes.finfo(name)
    for field in ("bits", "eps", "max", "min", "tiny"):
        assert getattr(ours, field) == float(getattr(theirs, field))


@pytest.mark.parametrize("name", ["int8", "uint8", "int64", "uint64"])
def test_iinfo(name):
    ours, theirs = rl.iinfo(getattr(rl, name)), np.iinfo(name)
    assert (ours.bits, ours.min, ours.max) == (theirs.bits, theirs.min, theirs.max)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_keep_class_attributes_and_sharing(duplicate):
    whole = Tagged([1, 2, 3])
    whole.note, whole.slot, whole.itself = ["a"], 7, whole
    new_whole, part, leaf = duplicate([whole, whole[1:], rl.ones(1, requires_grad=True)])
    part.zero_()
    assert (type(new_whole), new_whole.note, new_whole.slot) == (Tagged, ["a"], 7)
    assert new_whole.itself is new_whole
    assert (new_whole.tolist(), whole.tolist()) == ([1, 0, 0], [1, 2, 3])
    assert leaf.requires_grad


def test_deepcopy_takes_the_gradient_and_refuses_a_history():
    leaf = rl.ones(2, requires_grad=True)
    (leaf * 3).sum().backward()
    assert copy.deepcopy(leaf).grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="leaf"):
        copy.deepcopy(leaf * 2)


@pytest.mark.host
def test_constructors_and_tensor_types():
    assert (rl.Tensor().shape, rl.Tensor(2, 3).shape, rl.Tensor((2, 3)).tolist()) == ((0,), (2, 3), [2, 3])
    whole = rl.LongTensor([1.5, 2])
    assert (type(whole), whole.tolist(), whole.type()) == (rl.Tensor, [1, 2], "torch.LongTensor")
    assert isinstance(whole, rl.LongTensor)
    assert not isinstance(whole, rl.FloatTensor)
    assert whole.type(rl.FloatTensor).dtype is whole.type("torch.FloatTensor").dtype is rl.float32
    assert whole.new([3.5]).tolist() == whole.new_tensor([3.5]).tolist() == [3]
    assert rl.ones(1, requires_grad=True).as_subclass(Tagged).grad_fn.name() == "AliasBackward0"
    with pytest.raises(RuntimeError, match="not available"):
        whole.cuda()


@pytest.mark.host
def test_resize_keeps_the_elements_and_views_follow():
    x = rl.arange(4)
    view = x[1:]
    assert x.resize_(100, 100).view(-1)[:4].tolist() == [0, 1, 2, 3]
    x.fill_(7)
    assert view.tolist() == [7, 7, 7]
    with pytest.raises(RuntimeError, match="resize"):
        rl.from_numpy(np.ones(2)).resize_(3)


def test_set_shares_a_storage_and_grows_it_to_fit():
    source, x = rl.arange(4.0), rl.empty(0)
    assert x.set_(source).is_set_to(source)
    assert x.set_(source.untyped_storage(), 1, (2,), (2,)).tolist() == [1, 3]
    assert x.set_(source.storage(), 2, (4,)).untyped_storage().nbytes() == 24
    with pytest.raises(RuntimeError, match="offset"):
        x.set_(source.storage(), -1, (1,))


def test_tensors_stay_valid_when_their_storage_shrinks():
    x = rl.ones(100_000)
    storage = x.untyped_storage().resize_(0).resize_(8)
    rl.zeros(100_000)
    assert (storage.size(), x.sum().item()) == (8, 100_000)


def test_storages_share_slice_and_convert():
    x = rl.tensor([1, 2, 3], dtype=rl.int16)
    x.untyped_storage()[2:4].fill_(0)
    x.storage()[2] = 9
    assert x.tolist() == x.storage().float().tolist() == [1, 0, 9]
    assert isinstance(x.storage(), rl.ShortStorage)
    assert rl.ShortStorage.from_buffer(b"\1\0", "big").tolist() == [256]
    assert rl.Tensor(rl.FloatStorage([1, 2])).tolist() == [1, 2]


@pytest.mark.parametrize("shared", [False, True])
def test_writes_reach_a_mapped_file_only_if_shared(tmp_path, shared):
    path = tmp_path / "numbers"
    path.write_bytes(b"\1\2\3")
    assert rl.from_file(path, shared, 2, dtype=rl.uint8).fill_(7).tolist() == [7, 7]
    assert path.read_bytes() == (b"\7\7\3" if shared else b"\1\2\3")
    with pytest.raises(RuntimeError, match="cannot map"):
        rl.UntypedStorage.from_file(path, False, 4)


@pytest.mark.host
def test_a_spawned_process_writes_to_shared_memory():
    x = rl.zeros(3).share_memory_()
    child = multiprocessing.get_context("spawn").Process(target=eval, args=("x.fill_(2)", {"x": x[1:]}))
    child.start()
    child.join()
    assert (x.is_shared(), x.tolist()) == (True, [0, 2, 2])


@pytest.mark.host
def test_apply_and_map():
    assert rl.tensor([1, 2]).apply_(lambda x: x * 3).map_(rl.tensor(1), lambda x, y: x - y).tolist() == [2, 5]

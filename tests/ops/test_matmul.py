import ctypes
import itertools

import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, checking, wide

import rushlight as rl
from rushlight.kernels.cpu import epilogue, matmul
from rushlight.kernels.formulas import Formula
from rushlight.runtime.launch import Preparable


def added(input, left, right, beta=1, alpha=1):
    return beta * input + alpha * (left @ right)


RECORDS = [
    Record(
        "matmul",
        np.matmul,
        [
            Case(Array(2, 1, 7, 5), Array(3, 5, 19)),
            Case(Array(2, 3, 7, 5), Array(5, 4)),
            Case(Array(7, 5), Array(2, 5, 4)),
            Case(Array(5), Array(2, 5, 4)),
            Case(Array(2, 4, 5), Array(5)),
            Case(Array(4, 1), Array(1, 3)),
            Case(Array(2, 0), Array(0, 3)),
            Case(Array(0, 2), Array(2, 3)),
        ],
        ("float32", "bfloat16", "int64", "complex64"),
        order=2,
    ),
    Record("mm", np.matmul, [Case(Array(13, 401), Array(401, 70))]),
    Record("bmm", np.matmul, [Case(Array(3, 4, 5), Array(3, 5, 2))]),
    Record("mv", np.matmul, [Case(Array(9, 37), Array(37))]),
    Record("dot", np.dot, [Case(Array(37), Array(37)), Case(Array(0), Array(0))]),
    Record(
        "addmm",
        added,
        [
            Case(Array(4, 3), Array(4, 5), Array(5, 3)),
            Case(Array(4, 1), Array(4, 5), Array(5, 3)),
            Case(Array(), Array(4, 5), Array(5, 3), beta=0.5, alpha=2),
            Case(Array(3), Array(4, 0), Array(0, 3)),
        ],
    ),
    Record("baddbmm", added, [Case(Array(2, 1, 3), Array(2, 4, 5), Array(2, 5, 3))]),
    Record(
        "nn.functional.linear",
        lambda input, weight, bias=0: input @ weight.T + bias,
        [
            Case(Array(2, 3, 5), Array(4, 5), Array(4)),
            Case(Array(5), Array(4, 5)),
            Case(Array(1, 5), Array(4, 5), Array(4)),
        ],
        order=2,
    ),
]

test_record = checking(RECORDS)


def operands(sizes, flips, dtype="float32"):
    *batch, rows, depth, columns = sizes
    random = np.random.default_rng(0)
    left, right = (
        Array(*batch, *shape[::-1]).draw(random, dtype).mT if flip else Array(*batch, *shape).draw(random, dtype)
        for shape, flip in zip([(rows, depth), (depth, columns)], flips)
    )
    return left.clone(), right.clone()


SIZES = [
    *[(2, 2, 2), (50, 3, 3, 1), (9001, 4, 3)],  # tiny
    *[(rows, 385, 49) for rows in (1, 2, 3, 7, 8, 11, 16)],
    *[(1, 700, 531), (9, 601, 1030), (13, 64, 1030), (3, 1, 70, 150), (7, 300, 531)],  # few rows, large right operand
    *[(1, 5, 131), (1, 13, 4500), (1, 4200, 129)],  # one row
    *[(531, 700, 1), (40, 17, 1), (2, 30, 200, 7), (300, 70, 5), (2, 301, 65, 11)],  # few columns
    *[(1, 70_001, 1), (3, 33_000, 5), (20, 5000, 30)],  # cut along the depth
    *[(rows, 9, columns) for rows, columns in zip(range(17, 26), (7, 9, 15, 17, 31, 47, 63, 65, 127))],  # edges
    *[(5, 17, 33), (97, 3, 65), (205, 800, 531), (431, 401, 300), (5, 19, 21, 23), (2, 40, 1, 40)],
]


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_any_size_in_either_memory_order(sizes):
    random = np.random.default_rng(1)
    shapes = [sizes[-1:], (sizes[-3], 1), (*sizes[:-2], sizes[-1]), ()]
    for flips, shape in zip(itertools.product([False, True], repeat=2), shapes):
        (left, right), addend = operands(sizes, flips), Array(*shape).draw(random, "float32")
        found = (rl.addmm if left.ndim == 2 else rl.baddbmm)(addend, left, right)
        assert_matches(found, wide(left) @ wide(right) + wide(addend))


@pytest.mark.parametrize("sizes", [(1, 700, 531), (1, 40_000, 3), (40, 130, 70), (3, 3, 3)], ids=str)
@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_narrow_operands(sizes, dtype):
    for flip in (False, True):
        left, right = operands(sizes, (False, flip), dtype)
        assert_matches(left @ right, wide(left) @ wide(right), 0.2)


def test_a_long_dot_product_does_not_stall():
    ones = rl.ones(2**24 + 2**10)
    assert ones @ ones == len(ones)


@pytest.mark.host
def test_the_same_bits_at_any_thread_count():
    pairs = [operands(sizes, (flip, flip)) for sizes in SIZES for flip in (False, True)]
    pairs += [operands(sizes, (False, True)) for sizes in SIZES]
    before = rl.get_num_threads()
    try:
        rl.set_num_threads(1)
        expected = [left @ right for left, right in pairs]
        rl.set_num_threads(5)
        for (left, right), product in zip(pairs, expected):
            assert rl.equal(left @ right, product)
    finally:
        rl.set_num_threads(before)


def is_packed(weight):
    return any(form is not None for form in getattr(weight._storage, "derived", {}).values())


def step_with(optimizer):
    def write(weight):
        weight.grad = rl.ones_like(weight)
        optimizer([weight], lr=1.0).step()

    return write


WRITES = {
    "in place": lambda weight: weight.add_(1),
    "out": lambda weight: rl.neg(weight.clone(), out=weight),
    "subscript": lambda weight: weight.__setitem__((3, 5), 100),
    "index_add_": lambda weight: weight.index_add_(0, rl.tensor([1]), rl.ones(1, 300)),
    "random": lambda weight: weight.normal_(),
    "data": lambda weight: weight.data.mul_(2),
    "new data": lambda weight: setattr(weight, "data", weight.data * 2),
    "detached": lambda weight: weight.detach().zero_(),
    "view": lambda weight: weight.t()[7].fill_(9),
    "retyped view": lambda weight: weight.detach().view(rl.int32).zero_(),
    "numpy": lambda weight: weight.detach().numpy().fill(3),
    "dlpack": lambda weight: rl.from_dlpack(rl.utils.dlpack.to_dlpack(weight.detach())).fill_(3),
    "data_ptr": lambda weight: ctypes.memset(weight.data_ptr(), 0, 4000),
    "storage data_ptr": lambda weight: ctypes.memset(weight.untyped_storage().data_ptr(), 0, 4000),
    "storage fill": lambda weight: weight.untyped_storage().fill_(0),
    "storage item": lambda weight: weight.untyped_storage().__setitem__(3, 0x44),
    "storage copy": lambda weight: weight.untyped_storage().copy_(rl.ones_like(weight).untyped_storage()),
    "shared memory": lambda weight: ctypes.memset(weight.share_memory_()._storage.address, 0, 4000),
    "sgd": step_with(rl.optim.SGD),
    "adamw": step_with(rl.optim.AdamW),
    "rmsprop": step_with(rl.optim.RMSprop),
}


@pytest.mark.host
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_packed_weight_notices_every_write(write):
    rows, weight = operands((40, 300, 170), (False, True))
    weight = rl.nn.Parameter(weight.t().clone())
    with rl.no_grad():
        results = [rl.nn.functional.linear(rows, weight) for _ in range(3)]
        assert is_packed(weight)
        assert rl.equal(results[0], results[2])
        write(weight)
        expected = rl.nn.functional.linear(rows, weight.clone())
        assert not rl.equal(expected, results[0])
        for _ in range(3):
            assert rl.equal(rl.nn.functional.linear(rows, weight), expected)


@pytest.mark.host
def test_exposed_memory_is_never_packed():
    rows, weight = operands((40, 300, 170), (False, False))
    array = weight.numpy()
    for number in range(4):
        array[:] = number
        assert_matches(rows @ weight, wide(rows) @ array)
    assert not is_packed(weight)


@pytest.mark.host
def test_views_of_one_storage_are_packed_apart():
    rows, weights = operands((40, 300, 600), (False, False))
    for _ in range(3):
        for weight in (weights[:, :300], weights[:, 300:], weights[:, :300].t(), weights[:, ::2], weights[:, :299]):
            assert_matches(rows @ weight, wide(rows) @ wide(weight.clone()))
    assert is_packed(weights)


def scaled_residual(product, residual, scale):
    return product * scale + residual


@pytest.mark.host
@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((4, 4), (4, 4), "float32"),
        ((1, 300), (300, 70), "float32"),
        ((1, 30), (30, 301), "float32"),
        ((40, 30), (30, 700), "float32"),
        ((250, 30), (30, 700), "float32"),
        ((70, 300), (300, 3), "float32"),
        ((70, 300), (300, 1), "float32"),
        ((3, 0), (0, 5), "float32"),
        ((3, 40_000), (40_000, 5), "float32"),
        ((3, 7, 9), (3, 9, 33), "float32"),
        ((2, 103, 1100), (1100, 331), "float32"),
        ((9, 20), (20, 33), "bfloat16"),
    ],
)
def test_an_epilogue_meets_each_element_once_it_is_final(left, right, dtype):
    random = np.random.default_rng(0)
    left, right, bias = (Array(*shape).draw(random, dtype) for shape in (left, right, right[-1:]))
    product = rl.nn.functional.linear(left, right.t(), bias) if right.ndim == 2 else left @ right + bias
    out, residual = rl.empty_like(product), Array(*product.shape).draw(random, dtype)
    formula = Formula(scaled_residual, (out.dtype.element.computed,) * 3)
    bind = epilogue.plan(formula, [out._layout], [out._layout, out._layout, float])
    run = matmul.plan(*(each._layout for each in (out, left, right, bias)), finishing=True)
    addresses = [each.data_ptr() for each in (out, left, right, bias)]
    run(*addresses, bind(out.data_ptr(), out.data_ptr(), residual.data_ptr(), 3.0))
    assert_matches(out, wide(product) * 3 + wide(residual))
    run(*addresses, None)
    assert_matches(out, wide(product))
    if isinstance(run, Preparable):
        panels = run.prepare(addresses[run.position])
        addresses[run.position] = panels.address
        run.prepared(*addresses, bind(out.data_ptr(), out.data_ptr(), residual.data_ptr(), 3.0))
        assert_matches(out, wide(product) * 3 + wide(residual))


def test_zero_beta_ignores_nan():
    assert rl.addmm(rl.full((2, 2), rl.nan), rl.ones(2, 3), rl.ones(3, 2), beta=0).tolist() == [[3, 3], [3, 3]]


def test_weight_gradient_has_the_weights_order():
    weight = rl.ones(4, 3, requires_grad=True)
    (gradient,) = rl.autograd.grad((rl.ones(5, 3) @ weight.t()).sum(), weight)
    assert gradient.is_contiguous()


def test_bad_input_names_the_operation_and_cause():
    with pytest.raises(RuntimeError, match=r"matmul\(\): .*\(2x3 and 4x5\)"):
        rl.ones(2, 3) @ rl.ones(4, 5)
    with pytest.raises(RuntimeError, match=r"linear\(\): .*same dtype.*float32.*float64"):
        rl.nn.functional.linear(rl.ones(2, 3), rl.ones(4, 3, dtype=rl.float64))
    with pytest.raises(RuntimeError, match="same device"):
        rl.ones(2, 3) @ rl.ones(3, 5, device="meta")
    with pytest.raises(RuntimeError, match="batch sizes"):
        rl.bmm(rl.ones(1, 2, 3), rl.ones(2, 3, 2))
    with pytest.raises(TypeError, match="'mat2' must be Tensor"):
        rl.mm(rl.ones(2, 2), [[1.0]])

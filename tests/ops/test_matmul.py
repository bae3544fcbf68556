import itertools

import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, checking, wide

import rushlight as rl
from rushlight.kernels.cpu import epilogue, matmul
from rushlight.kernels.formulas import Formula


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


@pytest.mark.parametrize("sizes", [(2, 2, 2), (5, 17, 33), (7, 385, 49), (97, 3, 65), (205, 800, 531), (13, 64, 1030)])
def test_any_size_in_either_memory_order(sizes):
    rows, depth, columns = sizes
    random = np.random.default_rng(0)
    for flips in itertools.product([False, True], repeat=2):
        left, right = (
            Array(*shape[::-1]).draw(random, "float32").t() if flip else Array(*shape).draw(random, "float32")
            for shape, flip in zip([(rows, depth), (depth, columns)], flips)
        )
        bias = Array(columns).draw(random, "float32")
        assert_matches(rl.addmm(bias, left, right), wide(left) @ wide(right) + wide(bias))


def scaled_residual(product, residual, scale):
    return product * scale + residual


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((4, 4), (4, 4), "float32"),
        ((1, 300), (300, 70), "float32"),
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

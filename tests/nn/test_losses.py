import itertools

import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking
from scipy import special

import rushlight as rl
import rushlight.nn.functional as F

REDUCTIONS = {"mean": np.mean, "sum": np.sum, "none": np.asarray}


def loss(name, each, *cases, reductions=("mean", "none"), **options):
    """A record from the unreduced loss."""
    return Record(
        f"nn.functional.{name}",
        lambda *args, reduction, **kwargs: REDUCTIONS[reduction](each(*args, **kwargs)),
        [Case(*case.args, **case.kwargs, reduction=reduction) for case in cases for reduction in reductions],
        ("float64",),
        **options,
    )


def unit(*shape):
    return Array(*shape, low=0.1, high=0.9)


def signs(*shape):
    return Array(*shape, dtype="float64", prepare=np.sign)


def classes(*values):
    return Array(dtype="int64", prepare=lambda _: values)


def binary(x, y, weight=1, pos_weight=1):
    return -weight * (pos_weight * y * np.log(x) + (1 - y) * np.log1p(-x))


def hinge(x):
    return np.maximum(x, 0)


def multi_margin(x, target, p, margin, weight):
    hinges = hinge(margin - x[range(len(x)), target, None] + x) ** p
    return weight[target] * (hinges.sum(1) - margin**p) / x.shape[1]


def multilabel_margin(x, target):
    listed = [list(itertools.takewhile(lambda label: label >= 0, row)) for row in target]
    return [hinge(1 - row[own, None] + np.delete(row, own)).sum() / len(row) for row, own in zip(x, listed)]


def cosine_embedding(x, y, target):
    cosine = (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
    return np.where(target == 1, 1 - cosine, hinge(cosine))


def triplet(anchor, positive, negative):
    return hinge(
        1 + np.linalg.norm(anchor - positive + 1e-6, axis=1) - np.linalg.norm(anchor - negative + 1e-6, axis=1)
    )


PAIR = (Array(3, 37), Array(3, 37))

RECORDS = [
    loss("mse_loss", lambda x, y: (x - y) ** 2, Case(*PAIR), Case(Array(), Array()), reductions=REDUCTIONS, order=2),
    loss("l1_loss", lambda x, y: abs(x - y), Case(*PAIR)),
    loss("smooth_l1_loss", lambda x, y, beta: special.huber(beta, x - y) / beta, Case(*PAIR, beta=0.7), order=2),
    loss("huber_loss", lambda x, y, delta: special.huber(delta, x - y), Case(*PAIR, delta=0.7)),
    loss("binary_cross_entropy", binary, Case(unit(3, 37), unit(3, 37), unit(37)), order=2),
    loss(
        "binary_cross_entropy_with_logits",
        lambda x, *args, **kwargs: binary(special.expit(x), *args, **kwargs),
        Case(Array(3, 37), unit(3, 37), unit(37), pos_weight=unit(37)),
        order=2,
    ),
    loss("kl_div", lambda x, y: y * (np.log(y) - x), Case(Array(3, 5), unit(3, 5))),
    loss("poisson_nll_loss", lambda x, y: np.exp(x) - y * x, Case(*PAIR)),
    loss("gaussian_nll_loss", lambda x, y, var: (np.log(var) + (x - y) ** 2 / var) / 2, Case(*PAIR, unit(3, 1))),
    loss("margin_ranking_loss", lambda x, y, sign: hinge(sign * (y - x)), Case(*PAIR, signs(3, 37))),
    loss("hinge_embedding_loss", lambda x, sign: np.where(sign == 1, x, hinge(1 - x)), Case(Array(9), signs(9))),
    loss("cosine_embedding_loss", cosine_embedding, Case(Array(8, 5), Array(8, 5), signs(8))),
    loss("soft_margin_loss", lambda x, sign: np.logaddexp(0, -x * sign), Case(Array(9), signs(9))),
    loss(
        "multilabel_soft_margin_loss", lambda x, y: binary(special.expit(x), y).mean(1), Case(Array(3, 5), unit(3, 5))
    ),
    loss("multi_margin_loss", multi_margin, Case(Array(3, 5), classes(4, 0, 2), 2, 0.5, unit(5))),
    loss("multilabel_margin_loss", multilabel_margin, Case(Array(2, 4), classes([3, 0, -1, 1], [-1, 2, 0, 0]))),
    loss("triplet_margin_loss", triplet, Case(Array(6, 4), Array(6, 4), Array(6, 4))),
]

test_record = checking(RECORDS)


def test_binary_losses_stay_finite_at_the_extremes():
    target = rl.tensor([1.0, 0, 1, 0])
    assert F.binary_cross_entropy(rl.tensor([0.0, 1, 1, 0]), target, reduction="none").tolist() == [100, 100, 0, 0]
    logits = rl.tensor([-1e4, 1e4, 1e4, -1e4], requires_grad=True)
    losses = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    losses.sum().backward()
    assert (losses.tolist(), logits.grad.tolist()) == ([1e4, 1e4, 0, 0], [-1, 1, 0, 0])


@pytest.mark.parametrize("size", [3, 100_003])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_probabilities_are_checked(reduction, size):
    probabilities = rl.full((size,), 0.5)
    probabilities[-1] = 1.5
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        F.binary_cross_entropy(probabilities, rl.ones(size), reduction=reduction)


def test_losses_of_nothing():
    assert F.l1_loss(rl.ones(0), rl.ones(0)).isnan()
    assert F.l1_loss(rl.ones(0), rl.ones(0), reduction="sum") == 0


def test_broadcasting_a_target_warns():
    with pytest.warns(UserWarning, match="target size"):
        assert F.mse_loss(rl.ones(3, 1), rl.zeros(3)).item() == 1


def loss_over_every_path(scores, target):
    total = 0
    for path in itertools.product(range(scores.shape[1]), repeat=len(scores)):
        if [label for label, _ in itertools.groupby(path) if label] == target:
            total += np.exp(scores[range(len(scores)), path].sum())
    return -np.log(total)


def test_ctc_sums_over_every_alignment():
    logits, targets = Array(6, 4, 3).draw(np.random.default_rng(0), "float64"), [[1, 1, 2], [2], [], [1, 2, 1, 2, 1]]
    frames, lengths, labels = [6, 4, 3, 6], list(map(len, targets)), rl.tensor(sum(targets, []))
    scores = logits.log_softmax(2)
    expected = [loss_over_every_path(scores.numpy()[: frames[n], n], target) for n, target in enumerate(targets)]
    assert_matches(F.ctc_loss(scores, labels, frames, lengths, reduction="none"), np.array(expected))
    check_gradients(lambda x: F.ctc_loss(x.log_softmax(2), labels, frames, lengths), [logits])


def test_ctc_of_a_target_that_cannot_be_aligned():
    scores, target = rl.zeros(2, 1, 3, dtype=rl.float64, requires_grad=True), rl.tensor([[1, 1]])
    assert F.ctc_loss(scores, target, [2], [2]).item() == np.inf
    dropped = F.ctc_loss(scores, target, [2], [2], zero_infinity=True)
    dropped.backward()
    assert dropped.item() == 0
    assert not scores.grad.any()


@pytest.mark.parametrize(("label", "frames", "length"), [(3, 2, 1), (-1, 2, 1), (1, 3, 1), (1, 2, 2), (1, -1, 1)])
def test_ctc_refuses_what_is_out_of_range(label, frames, length):
    with pytest.raises(RuntimeError, match="ctc_loss"):
        F.ctc_loss(rl.zeros(2, 1, 3, dtype=rl.float64), rl.tensor([[label]]), [frames], [length])

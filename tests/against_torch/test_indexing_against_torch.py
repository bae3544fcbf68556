import random

import numpy as np
import pytest
import torch

import rushlight as rl


def drawn_entry(chance):
    def bound():
        return chance.choice([None, chance.randint(-4, 4)])

    return chance.choice(
        [
            chance.randint(-3, 3),
            slice(bound(), bound(), chance.choice([None, 2])),
            slice(None),
            None,
            ...,
            True,
            np.array(chance.randint(0, 2)),
            np.array([chance.randint(-3, 2) for _ in range(2)]),
            np.array([[0], [2]]),
            np.array([True, False, True]),
            np.eye(3, dtype=bool),
        ]
    )


def read_and_write(library, entries):
    subscript = tuple(library.from_numpy(each) if isinstance(each, np.ndarray) else each for each in entries)
    x = library.arange(81.0).view(3, 3, 3, 3)
    try:
        found = x[subscript].clone()
    except IndexError:
        return None
    filled, negated = x.clone(), x.clone()
    filled[subscript], negated[subscript] = -1, -found
    return [each.numpy() for each in (found, filled, negated)]


def test_random_subscripts():
    chance = random.Random(0)
    for _ in range(500):
        entries = [drawn_entry(chance) for _ in range(chance.randint(1, 4))]
        if sum(each is ... for each in entries) < 2:
            np.testing.assert_equal(read_and_write(rl, entries), read_and_write(torch, entries), str(entries))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Embedding", {}),
        ("Embedding", {"padding_idx": -1, "max_norm": 1.5, "norm_type": 1.0, "scale_grad_by_freq": True}),
        ("EmbeddingBag", {"padding_idx": 2}),
        ("EmbeddingBag", {"mode": "max", "max_norm": 2.0}),
    ],
)
def test_layers(name, settings):
    def outcome(library):
        library.manual_seed(0)
        layer = getattr(library.nn, name)(5, 7, **settings)
        output = layer(library.tensor([[0, 4, 2], [2, 2, 1]]))
        output.sin().sum().backward()
        return repr(layer), [each.detach().numpy() for each in (output, layer.weight, layer.weight.grad)]

    ours, theirs = outcome(rl), outcome(torch)
    assert ours[0] == theirs[0]
    for found, expected in zip(ours[1], theirs[1]):
        np.testing.assert_allclose(found, expected, atol=1e-5)

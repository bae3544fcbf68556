"""A training step of six models with odd sizes, beside PyTorch eager. The first losses must agree."""

import argparse
import math
import statistics
import sys

import image_models
import sequence_models
import torch
from timing import best_times

import rushlight

MODELS = {
    build.__name__: build
    for build in (
        *(image_models.mobile, image_models.unet, image_models.gan),
        *(sequence_models.decoder, sequence_models.recurrent, sequence_models.recommender),
    )
}


def training_step(library, name, compiled=False):
    """One seed gives both libraries the same weights and data."""
    library.manual_seed(0)
    model, inputs, loss_of = MODELS[name](library)
    forward, optimizer = library.compile(model) if compiled else model, library.optim.AdamW(model.parameters(), 1e-4)

    def step():
        optimizer.zero_grad()
        loss = loss_of(forward(*inputs))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def agree(ours, theirs):
    """The same losses, and the same fall, in which a wrong gradient shows."""
    falls_alike = math.isclose(ours[0] - ours[-1], theirs[0] - theirs[-1], rel_tol=0.03)
    return falls_alike and all(math.isclose(a, b, rel_tol=2e-3) for a, b in zip(ours, theirs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--compile", action="store_true", help="compile rushlight's model")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"no model is called {', '.join(sorted(unknown))}")
    print(f"{'ms per step':14}{'rushlight':>10}{'PyTorch':>10}{'ratio':>8}")
    ratios = []
    for name in options.names or MODELS:
        steps = training_step(rushlight, name, options.compile), training_step(torch, name)
        losses = [[step() for _ in range(3)] for step in steps]
        if not agree(*losses):
            sys.exit(f"{name}: the losses {losses[0]} differ from PyTorch's {losses[1]}")
        ours, theirs = best_times(*steps, rounds=options.rounds)
        ratios.append(theirs / ours)
        print(f"{name:14}{ours * 1e3:10.1f}{theirs * 1e3:10.1f}{ratios[-1]:7.2f}x", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()

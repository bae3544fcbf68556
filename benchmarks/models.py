"""Training and inference of whole models, eager and compiled, beside PyTorch eager. The results must agree."""

import argparse
import math
import statistics
import sys

import common_models
import image_models
import sequence_models
import torch
from timing import best_times

import rushlight

MODELS = {
    build.__name__: build
    for build in (
        *(common_models.mlp, common_models.resnet18, common_models.transformer),
        *(image_models.mobile, image_models.unet, image_models.gan),
        *(sequence_models.decoder, sequence_models.recurrent, sequence_models.recommender),
    )
}


def step_of(library, name, trains, compiled):
    """It returns the loss, or in inference the output's norm. One seed gives both libraries the same weights."""
    library.manual_seed(0)
    model, inputs, loss_of = MODELS[name](library)
    forward = library.compile(model.train(trains)) if compiled else model.train(trains)
    if not trains:
        return library.no_grad()(lambda: forward(*inputs).norm().item())
    optimizer = library.optim.AdamW(model.parameters(), 1e-4)

    def step():
        optimizer.zero_grad()
        loss = loss_of(forward(*inputs))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def agree(ours, theirs):
    """The same results, and the same fall, in which a wrong gradient shows."""
    falls_alike = math.isclose(ours[0] - ours[-1], theirs[0] - theirs[-1], rel_tol=0.03, abs_tol=1e-5 * theirs[0])
    return falls_alike and all(math.isclose(a, b, rel_tol=2e-3) for a, b in zip(ours, theirs))


def race(name, trains, rounds):
    """How many times as fast as PyTorch rushlight is, eager and compiled."""
    steps = [step_of(library, name, trains, fused) for library, fused in ((rushlight, 0), (rushlight, 1), (torch, 0))]
    *ours, theirs = [[step() for _ in range(3)] for step in steps]
    if not all(agree(each, theirs) for each in ours):
        sys.exit(f"{name}: the results {ours} differ from PyTorch's {theirs}")
    times = best_times(*steps, rounds=rounds)
    ratios = times[2] / times[0], times[2] / times[1]
    print(f"{name:14}", *(f"{each * 1e3:9.1f}" for each in times), *(f"{each:8.2f}x" for each in ratios), flush=True)
    return ratios


def draw(ratios, path):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, len(ratios), figsize=(9, 4), sharex=True, sharey=True, layout="constrained")
    for panel, (title, rows) in zip(panels, ratios.items()):
        panel.grouped_bar(list(zip(*rows.values())), tick_labels=list(rows), orientation="horizontal")
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=title, xlabel="times PyTorch's speed")
    panels[0].invert_yaxis()
    panels[-1].legend(panels[-1].containers, ["eager", "compiled"], loc="lower right")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", metavar="FILE", help="also draw the ratios, with matplotlib")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"no model is called {', '.join(sorted(unknown))}")
    ratios = {}
    for title, trains in (("training", True), ("inference", False)):
        print(f"{title + ', ms':14}", *(f"{each:>9}" for each in ("eager", "compiled", "PyTorch", "eager", "compiled")))
        ratios[title] = {name: race(name, trains, options.rounds) for name in options.names or MODELS}
        means = map(statistics.geometric_mean, zip(*ratios[title].values()))
        print(f"{'geometric mean':44}", *(f"{each:8.2f}x" for each in means))
    if options.chart:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()

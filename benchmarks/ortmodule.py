"""A training step of hand-written transformers: eager, and wrapped in `ORTModule` on each engine."""

import copy

from sequence_models import decoder
from timing import best_times

import rushlight
from rushlight.ortmodule import ORTModule

SIZES = {
    "width 220, 5 x 93 tokens": {},
    "width 96, 6 x 230 tokens": {"batch": 6, "length": 230, "vocabulary": 301, "heads": 4, "head_width": 24},
}


def training_step(model, inputs, loss):
    optimizer = rushlight.optim.AdamW(model.parameters(), lr=1e-4)

    def step():
        optimizer.zero_grad()
        loss(model(*inputs)).backward()
        optimizer.step()

    return step


def main():
    print(f"{'ms':28}{'eager':>10}{'rushlight':>18}{'onnxruntime':>18}")
    for name, sizes in SIZES.items():
        model, inputs, loss = decoder(rushlight, **sizes)
        wrapped = [ORTModule(copy.deepcopy(model), engine=engine) for engine in ("rushlight", "onnxruntime")]
        steps = [training_step(each, inputs, loss) for each in (model, *wrapped)]
        eager, *others = best_times(*steps, rounds=20, seconds=0.1)
        columns = "".join(f"{each * 1e3:11.1f} {eager / each:5.2f}x" for each in others)
        print(f"{name:28}{eager * 1e3:10.1f}{columns}", flush=True)


if __name__ == "__main__":
    main()

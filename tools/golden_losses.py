"""Train three small models, and compare their losses with those that PyTorch gave.

python -m rushlight tools/golden_losses.py    checks rushlight
python tools/golden_losses.py --write         rewrites golden_losses.json, and needs PyTorch
"""

import argparse
import json
import math
import sys
from pathlib import Path

import torch
from torch import nn

GOLDEN = Path(__file__).with_suffix(".json")
STEPS = 12
TOLERANCE = 1e-3  # relative. Rounding differs between libraries and instruction sets, and training magnifies it.


def perceptron():
    inputs = torch.randn(64, 8)
    model = nn.Sequential(nn.Linear(8, 48), nn.Tanh(), nn.Linear(48, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    return optimizer, lambda: nn.functional.mse_loss(model(inputs), inputs[:, :1] * inputs[:, 1:2])


def convolutional_network():
    images, labels = torch.randn(16, 3, 14, 14), torch.randint(5, (16,))
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 24, 3, stride=2), nn.SiLU(), nn.Flatten(), nn.Linear(24 * 3 * 3, 5),
    )  # fmt: skip
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    return optimizer, lambda: nn.functional.cross_entropy(model(images), labels)


def transformer():
    tokens, mask = torch.randint(30, (6, 13)), nn.Transformer.generate_square_subsequent_mask(12)
    table, head = nn.Embedding(30, 32), nn.Linear(32, 30)
    block = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, activation="gelu", batch_first=True)
    optimizer = torch.optim.AdamW(nn.ModuleList([table, block, head]).parameters(), lr=0.01)

    def loss():
        logits = head(block(table(tokens[:, :-1]), mask, is_causal=True))
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    return optimizer, loss


MODELS = (perceptron, convolutional_network, transformer)


def train(make):
    torch.manual_seed(0)
    optimizer, compute_loss = make()
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def write():
    if torch.__name__ != "torch":
        sys.exit("the golden losses must come from PyTorch: run this without `-m rushlight`")
    losses = {make.__name__: [float(f"{each:.7g}") for each in train(make)] for make in MODELS}
    GOLDEN.write_text(json.dumps({"pytorch": str(torch.__version__), "losses": losses}, indent=1) + "\n")


def check():
    golden = json.loads(GOLDEN.read_text())["losses"]
    for make in MODELS:
        losses, expected = train(make), golden[make.__name__]
        if not all(math.isclose(*pair, rel_tol=TOLERANCE) for pair in zip(losses, expected, strict=True)):
            sys.exit(f"{make.__name__}: the losses are {losses}, but should be {expected}")
        error = max(abs(loss / wanted - 1) for loss, wanted in zip(losses, expected))
        print(f"{make.__name__} on {torch.__name__}: loss {losses[0]:.3f} to {losses[-1]:.3f}, within {error:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_const", const=write, default=check, dest="action")
    parser.parse_args().action()

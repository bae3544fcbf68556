"""Check that PyTorch 1.2.0 runs what `jit.save` writes: python tools/check_old_pytorch.py PYTHON_WITH_TORCH_1_2"""

import json
import subprocess
import sys
import tempfile

import rushlight as rl
from rushlight import nn
from rushlight.nn import functional as F

RUN = """
import json, sys, torch
print(json.dumps(torch.jit.load(sys.argv[1])(torch.tensor(json.load(sys.stdin))).tolist()))
"""


class Tagger(nn.Module):
    def __init__(self, layer, **options):
        super().__init__()
        self.embed, self.recur, self.score = nn.Embedding(9, 4), layer(4, 3, 2, **options), nn.Linear(3, 2)

    def forward(self, tokens):
        return F.log_softmax(self.score(self.recur(self.embed(tokens))[0][:, -1, :3]), dim=1)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.path = nn.Sequential(nn.Conv2d(2, 2, 3, padding=1, bias=False), nn.BatchNorm2d(2), nn.ReLU6())
        self.up, self.head = nn.ConvTranspose2d(2, 2, 2, 2), nn.Linear(4, 3)

    def forward(self, x):
        y = self.path(x)
        y += x
        y = F.adaptive_avg_pool2d(rl.cat([F.avg_pool2d(self.up(y), 2), 1 - x / 2], 1), 1)
        return self.head(y.view(y.size(0), -1)) + y.mean((1, 2, 3))[..., None]


def tokens(batch):
    return rl.randint(9, (batch, 5))


def images(batch):
    return rl.randn(batch, 2, 8, 8)


def main(python):
    convolutions = nn.Conv2d(2, 4, 3, groups=2), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout2d()
    layers = nn.Linear(128, 9), nn.GELU(), nn.LayerNorm(9), nn.Dropout(), nn.Linear(9, 4, bias=False), nn.Tanh()
    models = {
        "MLP": (nn.Sequential(nn.Flatten(), *layers, nn.LeakyReLU(), nn.Softmax(1)), images),
        "convnet": (nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(36, 3)), images),
        "residual": (Residual(), images),
        "LSTM": (Tagger(nn.LSTM, batch_first=True, bidirectional=True), tokens),
        "GRU": (Tagger(nn.GRU), tokens),
    }
    for name, (model, inputs) in models.items():
        model(inputs(4))
        model.eval()
        for convert in (rl.jit.trace, lambda model, x: rl.jit.script(model, example_inputs=[(x,)])):
            with tempfile.NamedTemporaryFile() as file:
                convert(model, inputs(2)).save(file)
                x = inputs(3)
                command = [python, "-I", "-c", RUN, file.name]
                output = subprocess.check_output(command, input=json.dumps(x.tolist()), text=True)
            rl.testing.assert_close(rl.tensor(json.loads(output)), model(x))
        print(f"{name}: the same, traced and scripted")


if __name__ == "__main__":
    main(*sys.argv[1:])

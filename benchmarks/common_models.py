"""The models that most people start with. Each function gives a model, its inputs and a loss of its output."""


def _classifying(torch, model, inputs, classes, *shape):
    labels = torch.randint(classes, shape).flatten()
    return model, (inputs,), lambda scores: torch.nn.functional.cross_entropy(scores.flatten(0, -2), labels)


def mlp(torch, batch=100):
    nn = torch.nn
    hidden = [layer for size in (784, 400) for layer in (nn.Linear(size, 400), nn.ReLU())]
    return _classifying(torch, nn.Sequential(*hidden, nn.Linear(400, 10)), torch.randn(batch, 784), 10, batch)


def resnet18(torch, batch=8, size=112):
    nn = torch.nn

    def layer(channels, filters, kernel, stride):
        return nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(filters)

    class Block(nn.Module):
        def __init__(self, channels, filters):
            super().__init__()
            stride = filters // channels
            self.path = nn.Sequential(*layer(channels, filters, 3, stride), nn.ReLU(), *layer(filters, filters, 3, 1))
            self.shortcut = nn.Sequential(*layer(channels, filters, 1, stride) if stride > 1 else ())

        def forward(self, x):
            return (self.path(x) + self.shortcut(x)).relu()

    widths = [64 << (number // 2) for number in range(8)]
    stem = *layer(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 100)
    model = nn.Sequential(*stem, *map(Block, [64, *widths], widths), *head)
    return _classifying(torch, model, torch.randn(batch, 3, size, size), 100, batch)


def transformer(torch, batch=6, length=150, width=320):
    nn = torch.nn
    layers = [nn.TransformerEncoderLayer(width, 5, 4 * width, 0.0, "gelu", batch_first=True) for _ in range(3)]
    model = nn.Sequential(nn.Embedding(3000, width), *layers, nn.Linear(width, 3000))
    return _classifying(torch, model, torch.randint(3000, (batch, length)), 3000, batch, length)

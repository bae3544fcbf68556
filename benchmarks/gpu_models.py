"""ResNet-50 and GPT-2 small, for either library. Each returns the model, its input and the targets."""


def resnet50(torch, batch=128, size=224, width=64, depths=(3, 4, 6, 3)):
    nn = torch.nn

    def normed(inputs, outputs, kernel, stride=1):
        return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)

    class Bottleneck(nn.Module):
        def __init__(self, inputs, middle, stride):
            super().__init__()
            narrowing, spatial = normed(inputs, middle, 1), normed(middle, middle, 3, stride)
            self.body = nn.Sequential(*narrowing, nn.ReLU(), *spatial, nn.ReLU(), *normed(middle, 4 * middle, 1))
            self.shortcut = nn.Sequential(*(normed(inputs, 4 * middle, 1, stride) if inputs != 4 * middle else ()))

        def forward(self, x):
            return (self.body(x) + self.shortcut(x)).relu()

    layers, channels = [*normed(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], width
    for stage, depth in enumerate(depths):
        for number in range(depth):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not number else 1))
            channels = 4 * width << stage
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))
    images = torch.randn(batch, 3, size, size).contiguous(memory_format=torch.channels_last)
    return model.to(memory_format=torch.channels_last), images, torch.randint(1000, (batch,))


def gpt2(torch, batch=8, length=1024, width=768, heads=12, depth=12, vocabulary=50257):
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.project = nn.Linear(width, width)
            self.feed = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
            )

        def forward(self, x):
            parts = (each.view(batch, length, heads, -1).transpose(1, 2) for each in self.mix(x).chunk(3, -1))
            attended = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
            x = x + self.project(attended.transpose(1, 2).flatten(2))
            return x + self.feed(x)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.words = nn.Parameter(torch.randn(vocabulary, width) * 0.02)
            self.places = nn.Parameter(torch.randn(length, width) * 0.02)
            self.blocks = nn.Sequential(*(Block() for _ in range(depth)), nn.LayerNorm(width))

        def forward(self, tokens):
            x = self.blocks(nn.functional.embedding(tokens, self.words) + self.places)
            return nn.functional.linear(x, self.words).flatten(0, 1)

    return Model(), torch.randint(vocabulary, (batch, length)), torch.randint(vocabulary, (batch * length,))

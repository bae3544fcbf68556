"""Image models with sizes that fit no tile. Each function gives a model, its inputs and a loss of its output."""


def mobile(torch, batch=12, size=104, scale=1.0):
    """Inverted residual blocks: 1x1 expansion, depthwise filter, squeeze and excite, 1x1 projection."""
    nn = torch.nn

    def unit(channels, filters, kernel=1, stride=1, groups=1):
        convolution = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups, bias=False)
        return convolution, nn.BatchNorm2d(filters)

    class Block(nn.Module):
        def __init__(self, channels, filters, kernel, stride):
            super().__init__()
            wide = 4 * channels
            self.spatial = nn.Sequential(
                *unit(channels, wide), nn.ReLU6(), *unit(wide, wide, kernel, stride, wide), nn.Hardswish()
            )
            self.gate = nn.Sequential(
                nn.AdaptiveAvgPool2d(1),
                nn.Conv2d(wide, channels, 1),
                nn.ReLU(),
                nn.Conv2d(channels, wide, 1),
                nn.Sigmoid(),
            )
            self.project = nn.Sequential(*unit(wide, filters))

        def forward(self, x):
            features = self.spatial(x)
            result = self.project(features * self.gate(features))
            return x + result if result.shape == x.shape else result

    widths = [round(width * scale) for width in (18, 26, 26, 42, 42, 78, 78, 110)]
    filters = [(3, 2), (3, 1), (5, 2), (5, 1), (3, 2), (3, 1), (5, 1)]
    model = nn.Sequential(
        *unit(3, widths[0], 3, 2),
        nn.Hardswish(),
        *(Block(*pair, *filter) for *pair, filter in zip(widths, widths[1:], filters)),
        *unit(widths[-1], 500),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(500, 37),
    )
    labels = torch.randint(37, (batch,))
    return model, (torch.randn(batch, 3, size, size),), lambda scores: nn.functional.cross_entropy(scores, labels)


def unet(torch, batch=3, size=(72, 88), width=20):
    """Three levels with group norm. The way up takes transposed convolutions, and then bilinear upsampling."""
    nn = torch.nn

    def double(channels, filters):
        layers = [(nn.Conv2d(each, filters, 3, padding=1), nn.GroupNorm(4, filters)) for each in (channels, filters)]
        return nn.Sequential(*layers[0], nn.SiLU(), *layers[1], nn.SiLU())

    class Level(nn.Module):
        def __init__(self, channels, filters, depth):
            super().__init__()
            self.before, self.after = double(channels, filters), double(2 * filters, filters)
            below = Level(filters, 2 * filters, depth - 1) if depth > 1 else double(filters, 2 * filters)
            if depth < 3:
                up = [nn.ConvTranspose2d(2 * filters, filters, 2, 2)]
            else:
                up = [nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(2 * filters, filters, 1)]
            self.below = nn.Sequential(nn.MaxPool2d(2), below, *up)

        def forward(self, x):
            skip = self.before(x)
            return self.after(torch.cat([skip, self.below(skip)], 1))

    model, labels = nn.Sequential(Level(3, width, 3), nn.Conv2d(width, 5, 1)), torch.randint(5, (batch, *size))
    return model, (torch.randn(batch, 3, *size),), lambda scores: nn.functional.cross_entropy(scores, labels)


def gan(torch, batch=22, width=28, seed_size=3):
    """A DCGAN's generator, followed by the discriminator that judges its images."""
    nn = torch.nn
    widths = [8 * width, 4 * width, 2 * width, width]
    layers = [nn.ConvTranspose2d(100, widths[0], seed_size, bias=False), nn.BatchNorm2d(widths[0]), nn.ReLU()]
    for wide, narrow in zip(widths, widths[1:]):
        layers += [nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False), nn.BatchNorm2d(narrow), nn.ReLU()]
    layers += [nn.ConvTranspose2d(width, 3, 4, 2, 1), nn.Tanh(), nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)]
    for narrow, wide in zip(widths[::-1], widths[-2::-1]):
        layers += [nn.Conv2d(narrow, wide, 4, 2, 1, bias=False), nn.BatchNorm2d(wide), nn.LeakyReLU(0.2)]
    model = nn.Sequential(*layers, nn.Conv2d(widths[0], 1, seed_size), nn.Flatten(0))
    real = torch.ones(batch)

    def loss(scores):
        return nn.functional.binary_cross_entropy_with_logits(scores, real)

    return model, (torch.randn(batch, 100, 1, 1),), loss

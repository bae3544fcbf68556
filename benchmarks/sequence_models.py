"""Models of tokens with sizes that fit no tile. Each function gives a model, its inputs and a loss of its output."""


def decoder(torch, batch=5, length=93, vocabulary=3001, heads=5, head_width=44, depth=3):
    """A language model that spells out its RMS norm, rotary embedding, masked softmax and SwiGLU."""
    nn, width = torch.nn, heads * head_width
    angles = torch.outer(torch.arange(length).float(), 10_000 ** -(torch.arange(0, head_width, 2) / head_width))
    angles, future = torch.cat([angles, angles], -1), torch.ones(length, length, dtype=torch.bool).triu(1)
    cosines, sines = angles.cos(), angles.sin()

    def rotated(x):
        first, second = x.chunk(2, -1)
        return x * cosines[: x.size(2)] + torch.cat([-second, first], -1) * sines[: x.size(2)]

    class Norm(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(width))

        def forward(self, x):
            return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.weight

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first_norm, self.second_norm, inner = Norm(), Norm(), 8 * width // 3
            self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
            self.gate, self.up = (nn.Linear(width, inner, bias=False) for _ in range(2))
            self.down = nn.Linear(inner, width, bias=False)

        def forward(self, x):
            normal, steps = self.first_norm(x), x.size(1)
            query, key, value = (
                project(normal).view(-1, steps, heads, head_width).transpose(1, 2)
                for project in (self.query, self.key, self.value)
            )
            scores = rotated(query) @ rotated(key).transpose(-2, -1) / head_width**0.5
            mixed = scores.masked_fill(future[:steps, :steps], float("-inf")).softmax(-1) @ value
            x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
            normal = self.second_norm(x)
            return x + self.down(nn.functional.silu(self.gate(normal)) * self.up(normal))

    blocks = [Block() for _ in range(depth)]
    model = nn.Sequential(nn.Embedding(vocabulary, width), *blocks, Norm(), nn.Linear(width, vocabulary, bias=False))
    tokens = torch.randint(vocabulary, (batch, length + 1))

    def loss(scores):
        return nn.functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())

    return model, (tokens[:, :-1],), loss


def recurrent(torch, batch=19, length=47, vocabulary=4003, width=90, size=150, tags=23):
    """A tagger: two layers of bidirectional GRU, under an LSTM."""
    nn = torch.nn

    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(vocabulary, width, padding_idx=0)
            self.context = nn.GRU(width, size, 2, batch_first=True, bidirectional=True)
            self.history, self.tag = nn.LSTM(2 * size, width, batch_first=True), nn.Linear(width, tags)

        def forward(self, tokens):
            return self.tag(self.history(self.context(self.embed(tokens))[0])[0])

    model, labels = Tagger(), torch.randint(tags, (batch, length))

    def loss(scores):
        return nn.functional.cross_entropy(scores.transpose(1, 2), labels)

    return model, (torch.randint(vocabulary, (batch, length)),), loss


def recommender(torch, batch=1500, width=24, tables=(50_021, 20_011, 9001, 3001, 701, 97, 13), history=17):
    """Click prediction: tables of embeddings, a bag of past items, and the dot products of every pair of them."""
    nn, count = torch.nn, len(tables) + 2
    upper = torch.triu_indices(count, count, 1)

    def layers(*sizes):
        return nn.Sequential(*(each for pair in zip(sizes, sizes[1:]) for each in (nn.Linear(*pair), nn.ReLU())))

    class Recommender(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = nn.ModuleList(nn.Embedding(rows, width) for rows in tables)
            self.past, self.bottom = nn.EmbeddingBag(tables[0], width), layers(13, 100, width)
            self.top = nn.Sequential(layers(width + upper.shape[1], 200, 70), nn.Linear(70, 1))

        def forward(self, numbers, categories, past):
            dense, found = self.bottom(numbers), [table(each) for table, each in zip(self.tables, categories.t())]
            features = torch.stack([dense, self.past(past), *found], 1)
            pairs = torch.bmm(features, features.transpose(1, 2))[:, upper[0], upper[1]]
            return self.top(torch.cat([dense, pairs / width], 1)).squeeze(1)

    model, clicks = Recommender(), torch.randint(2, (batch,)).float()
    categories = torch.stack([torch.randint(rows, (batch,)) for rows in tables], 1)

    def loss(scores):
        return nn.functional.binary_cross_entropy_with_logits(scores, clicks)

    return model, (torch.randn(batch, 13), categories, torch.randint(tables[0], (batch, history))), loss

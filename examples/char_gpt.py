"""Train a small character-level GPT on the reference manual that ships inside Python, then print a sample."""

import argparse
import time
from pydoc_data.topics import topics

from tqdm import tqdm

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

CONTEXT, WIDTH, HEADS, DEPTH, BATCH = 64, 96, 3, 3, 16


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.think = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        query, key, value = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return x + self.think(x)


class GPT(nn.Module):
    def __init__(self, symbols):
        super().__init__()
        self.symbols, self.positions = nn.Embedding(symbols, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        for embedding in (self.symbols, self.positions):
            nn.init.normal_(embedding.weight, std=0.1)
        self.layers = nn.Sequential(*(Block() for _ in range(DEPTH)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, symbols))

    def forward(self, tokens):
        return self.layers(self.symbols(tokens) + self.positions.weight[: tokens.shape[1]])


def train(model, tokens, seconds):
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95))
    start = time.monotonic()
    with tqdm(total=seconds, bar_format="training {percentage:3.0f}% |{bar}| {elapsed}{postfix}") as bar:
        while (elapsed := time.monotonic() - start) < seconds:
            # The schedule follows the clock, so that it completes on a machine of any speed.
            optimizer.param_groups[0]["lr"] = 5e-3 * min(10 * elapsed / seconds, 1 - elapsed / seconds)
            windows = tokens[torch.randint(len(tokens) - CONTEXT, (BATCH, 1)) + torch.arange(CONTEXT + 1)]
            loss = F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            bar.set_postfix_str(f"loss {loss.item():.2f}", refresh=False)
            bar.update(elapsed - bar.n)
        bar.update(seconds - bar.n)


@torch.no_grad()
def continued(model, tokens, count):
    for _ in range(count):
        chances = (model(torch.tensor([tokens[-CONTEXT:]]))[0, -1] / 0.6).softmax(-1)
        tokens = [*tokens, torch.multinomial(chances, 1).item()]
    return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=50, help="how long to train")
    options = parser.parse_args()
    torch.manual_seed(0)
    text = " ".join(" ".join(topics.values()).split())
    symbols = sorted(set(text))
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    model = GPT(len(symbols))
    print(f"{len(text):,} characters, {sum(weight.numel() for weight in model.parameters()):,} parameters")
    train(model, torch.tensor([numbers[symbol] for symbol in text]), options.seconds)
    print("".join(symbols[number] for number in continued(model, [numbers[symbol] for symbol in "The "], 400)))


if __name__ == "__main__":
    main()

"""Train a graph convolutional network (Kipf and Welling, 2017) on the Cora citation graph (McCallum et al., 2000).

The folder holds `cora.content`, with a paper's id, word counts and subject on each line, and `cora.cites`, with two
ids on each. Twenty papers of each subject are labelled, 500 more pick the best epoch, and the rest are the test.
"""

import argparse
import statistics
import sys
from pathlib import Path

import rushlight as torch
from rushlight import geometric, nn
from rushlight.nn import functional as F

LABELS_PER_CLASS, VALIDATION = 20, 500


def read_rows(path):
    try:
        rows = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    if len({len(row) for row in rows}) != 1:
        sys.exit(f"{path} is empty, or its lines differ in their number of fields")
    return rows


def read_cora(folder):
    """Each paper's share of each word, the subjects, and the edges in both directions with a loop at each paper."""
    papers, citations = read_rows(folder / "cora.content"), read_rows(folder / "cora.cites")
    numbers = {paper[0]: number for number, paper in enumerate(papers)}
    subjects = sorted({paper[-1] for paper in papers})
    if len(numbers) < len(papers) or len(papers[0]) < 3:
        sys.exit("each line of cora.content needs an id of its own, counts and a subject, with white space between")
    try:
        words = torch.tensor([[float(count) for count in paper[1:-1]] for paper in papers])
        pairs = {(numbers[cited], numbers[citing]) for cited, citing in citations}
    except KeyError as error:
        sys.exit(f"cora.cites names the paper {error}, which is not in cora.content")
    except ValueError as error:
        sys.exit(f"expected numbers as word counts, and two ids to a citation: {error}")
    edges = sorted(pairs | {pair[::-1] for pair in pairs} | {(number, number) for number in numbers.values()})
    labels = torch.tensor([subjects.index(paper[-1]) for paper in papers])
    return F.normalize(words, p=1), labels, torch.tensor(edges).t().contiguous()


def split(labels):
    order = torch.randperm(len(labels))
    place_in_class = F.one_hot(labels[order]).cumsum(0).gather(1, labels[order, None]).squeeze(1)
    train, rest = order[place_in_class <= LABELS_PER_CLASS], order[place_in_class > LABELS_PER_CLASS]
    if len(rest) <= VALIDATION:
        sys.exit(f"{len(labels)} papers leave none to test on")
    return train, rest[:VALIDATION], rest[VALIDATION:]


class GraphConvolution(nn.Linear):
    def reset_parameters(self):
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x, sources, targets, weight):
        return geometric.send_ue_recv(F.linear(x, self.weight), weight, sources, targets, "mul") + self.bias


class GCN(nn.Module):
    def __init__(self, features, classes, hidden=64, dropout=0.8):
        super().__init__()
        self.first, self.second = GraphConvolution(features, hidden), GraphConvolution(hidden, classes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x, *graph):
        return self.second(self.dropout(self.first(self.dropout(x), *graph).relu()), *graph)


def final_accuracy(words, labels, edges, epochs):
    """Train on a fresh split, and test at the epoch with the best validation accuracy."""
    (sources, targets), (train, validation, test) = edges, split(labels)
    scale = targets.bincount().float().rsqrt()
    graph = sources, targets, scale[sources] * scale[targets]
    model = GCN(words.shape[1], int(labels.max()) + 1)
    optimizer, history = torch.optim.Adam(model.parameters(), 0.01, weight_decay=1e-3), []
    for _ in range(epochs):
        optimizer.zero_grad()
        F.cross_entropy(model.train()(words, *graph)[train], labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (model.eval()(words, *graph).argmax(1) == labels).float()
        history.append((right[validation].mean().item(), right[test].mean().item()))
    return max(history, key=lambda accuracies: accuracies[0])[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--splits", type=int, default=5, help="how many random choices of labelled papers to average")
    options = parser.parse_args()
    if min(options.epochs, options.splits) < 1:
        parser.error("--epochs and --splits must be at least 1")
    cora, accuracies = read_cora(options.folder), []
    for seed in range(options.splits):
        torch.manual_seed(seed)
        accuracies.append(final_accuracy(*cora, options.epochs))
        print(f"split {seed}: test accuracy {accuracies[-1]:.1%}")
    print(f"mean test accuracy {statistics.mean(accuracies):.1%}")


if __name__ == "__main__":
    main()

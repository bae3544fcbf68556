"""GPT-2 and BERT under transformers, eager, beside PyTorch. `make bench-ecosystem` builds the environment for this."""

import json
import os
import subprocess
import sys
import time

ROUNDS = 2


def least_seconds(work, calls):
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(started):
    import torch
    import transformers

    writer = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    prompt = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")("A lamp", return_tensors="pt")
    writer.generate(**prompt, max_new_tokens=1)
    found = {"process start to first token": time.time() - started}
    found["GPT-2, 30 tokens"] = least_seconds(
        lambda: writer.generate(**prompt, min_new_tokens=30, max_new_tokens=30), 3
    )

    reader = transformers.AutoModelForSequenceClassification.from_pretrained("google-bert/bert-base-uncased")
    tokens, labels = torch.randint(1000, 9000, (4, 90)), torch.randint(2, (4,))
    found["BERT inference, 1 x 90"] = least_seconds(torch.no_grad()(lambda: reader(tokens[:1])), 8)
    optimizer = torch.optim.AdamW(reader.train().parameters(), 2e-5)

    def step():
        reader(tokens, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    found["BERT fine-tuning, 4 x 90"] = least_seconds(step, 3)
    print(json.dumps(found))


def side(*launcher, **environment):
    command = [sys.executable, *launcher, __file__, str(time.time())]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    rounds = [(side("-m", "rushlight"), side(PYTHONPATH=os.environ["REFERENCE_PATH"])) for _ in range(ROUNDS)]
    print(f"{'ms':30}{'rushlight':>10}{'PyTorch':>10}{'ratio':>8}")
    for name in rounds[0][0]:
        ours, theirs = (min(each[name] for each in runs) for runs in zip(*rounds))
        print(f"{name:30}{ours * 1e3:10.0f}{theirs * 1e3:10.0f}{theirs / ours:7.2f}x")


if __name__ == "__main__":
    measure(float(sys.argv[1])) if sys.argv[1:] else main()

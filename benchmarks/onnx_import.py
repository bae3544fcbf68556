"""An imported ONNX model beside ONNX Runtime: Xenova/all-MiniLM-L6-v2, a download of 90 MB from Hugging Face."""

import functools

import onnxruntime
from huggingface_hub import hf_hub_download
from timing import best_times

import rushlight as torch

path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = torch.get_num_threads()
session, model = onnxruntime.InferenceSession(path, options), torch.onnx.load(path)
compiled = torch.compile(model)
torch.set_grad_enabled(False)

print("batch tokens  largest error   eager ms  compiled ms  ONNX Runtime ms")
for batch, tokens in ((1, 19), (1, 128), (8, 77)):
    words = torch.randint(30000, (batch, tokens))
    inputs = {"input_ids": words, "attention_mask": (words > 3000).long(), "token_type_ids": torch.zeros_like(words)}
    theirs = functools.partial(session.run, None, {name: each.clone().numpy() for name, each in inputs.items()})
    error = abs(compiled(**inputs).numpy() - theirs()[0]).max()
    times = best_times(
        functools.partial(model, **inputs), functools.partial(compiled, **inputs), theirs, rounds=5, rest=0.1
    )
    print(f"{batch:5} {tokens:6} {error:14.1e} {times[0] * 1e3:10.1f} {times[1] * 1e3:12.1f} {times[2] * 1e3:16.1f}")

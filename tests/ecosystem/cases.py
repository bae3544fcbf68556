"""Programs that use other libraries as released. `cases.py FOLDER MODE NAME...` stores what each gives.

In the mode "compiled", the models that are run forward and backward go through `compile`, with attention spelled out.
"""

import functools
import pickle
import sys
import tempfile
import traceback
import warnings
import zlib
from pathlib import Path

import numpy as np
import torch
from families import GRAPH_LAYERS, IMAGE_MODELS, TRANSFORMERS, VISION_MODELS


def floats(name, *shape):
    return torch.from_numpy(np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32))


def labels(name, high, *shape):
    return (floats(name, *shape).abs() * 1000).long() % high


@torch.no_grad()
def with_known_weights(model):
    for name, weight in model.named_parameters():
        noise = floats(name, *weight.shape)
        is_scale = weight.ndim < 2 and not name.endswith("bias")
        weight.copy_(noise * (len(weight) / weight.numel()) ** 0.5 if weight.ndim > 1 else noise * 0.05 + is_scale)
    return model.eval()


def with_gradients(model, forward):
    # Later calls reuse the programs of the first, forward and backward.
    calls = [torch.compile(forward, options={"always_record": True})] * 3 if is_compiled else [forward]
    for call in calls:
        model.zero_grad()
        output = call()
        (output * floats("weights", *output.shape)).sum().backward()
    gradients = [
        each.grad.flatten()[:: 1 + each.numel() // 200] for each in model.parameters() if each.grad is not None
    ]
    return {"output": output, "gradients": torch.cat(gradients)}


def transformer(family):
    import transformers

    kind, settings = TRANSFORMERS[family]
    config = transformers.AutoConfig.for_model(family, **settings)
    options = {"attn_implementation": "eager"} if is_compiled else {}
    model = with_known_weights(transformers.AutoModel.from_config(config, **options))
    tokens, mask = labels("tokens", 90, 2, 19) + 5, (torch.arange(19) < torch.tensor([[19], [9]])).long()
    inputs = {
        "text": {"input_ids": tokens, "attention_mask": mask},
        "translation": {"input_ids": tokens, "attention_mask": mask, "decoder_input_ids": tokens[:, :7]},
        "image": {"pixel_values": floats("pixels", 2, 3, 64, 64)},
        "wave": {"input_values": floats("wave", 2, 4000)},
        "spectrogram": {"input_features": floats("mel", 2, 80, 60), "decoder_input_ids": tokens[:, :7]},
    }
    return with_gradients(model, lambda: model(**inputs[kind])[0])


def image_model(name):
    import timm

    model = with_known_weights(timm.create_model(name, num_classes=7))
    pixels = floats("pixels", 2, *model.pretrained_cfg["input_size"])
    return with_gradients(model, lambda: model(pixels))


def graph_batch(workers=0):
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader

    graphs = [
        Data(floats(f"x{size}", size, 8), labels(f"edges{size}", size, 2, 4 * size), floats("e", 4 * size, 8))
        for size in (11, 23, 17)
    ]
    return next(iter(DataLoader(graphs, batch_size=3, num_workers=workers)))


def graph_layer(name):
    from torch_geometric import nn

    batch, layer = graph_batch(), GRAPH_LAYERS[name](nn, torch.nn).eval()
    extra = {"GINEConv": [batch.edge_attr], "NNConv": [batch.edge_attr], "RGCNConv": [batch.edge_index[0] % 3]}
    inputs = batch.x, batch.edge_index, *extra.get(name, [])
    layer(*inputs)  # gives a lazy layer its weights

    def forward():
        nodes = layer(*inputs)
        return torch.cat([nodes, nn.global_mean_pool(nodes, batch.batch), nn.global_max_pool(nodes, batch.batch)])

    return with_gradients(with_known_weights(layer), forward)


def graph_inputs():
    """A batch from a worker, sparse matrices for edges, and groups given by their offsets."""
    from torch_geometric import nn, utils

    batch = graph_batch(workers=1)
    found = {"softmax": utils.softmax(batch.x, ptr=batch.ptr), "mean": utils.segment(batch.x, batch.ptr, "mean")}
    for convert in (utils.to_torch_coo_tensor, utils.to_torch_csr_tensor):
        # Not SAGEConv: the library keeps a class's first form, and another case makes one that takes no matrix.
        for layer in (nn.GCNConv(8, 6), nn.GATConv(8, 6), nn.GraphConv(8, 6, aggr="mean")):
            layer, edges = with_known_weights(layer), convert(batch.edge_index, size=len(batch.x))
            outcome = with_gradients(layer, functools.partial(layer, batch.x, edges))
            found |= {f"{type(layer).__name__} {convert.__name__} {key}": value for key, value in outcome.items()}
    return found


def einops():
    import einops
    from einops.layers.torch import EinMix, Rearrange, Reduce

    x = floats("x", 2, 6, 4, 4)
    layers = (
        Rearrange("b c h w -> b (h w) c"),
        EinMix("b n c -> b n d", "c d", "d", c=6, d=5),
        Reduce("b n d -> b d", "max"),
    )
    model = with_known_weights(torch.nn.Sequential(*layers))
    return {
        **with_gradients(model, lambda: model(x)),
        "repeat": einops.repeat(einops.reduce(x, "b (g c) h w -> b g", "mean", g=2), "b g -> b (g 3)"),
        "einsum": einops.einsum(x, x, "b c h w, b d h w -> b c d"),
        "pack": einops.pack([x, x[:, 0]], "b * w")[0],
    }


def safetensors():
    from safetensors import torch as files

    tensors = {str(dtype): (floats("x", 3, 5) * 9).to(dtype) for dtype in (torch.bfloat16, torch.int64, torch.bool)}
    model = with_known_weights(torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5)))
    model[1].weight = model[0].weight
    with tempfile.TemporaryDirectory() as folder:
        files.save_file(tensors, f"{folder}/tensors")
        files.save_model(model, f"{folder}/model")
        found = {**files.load_file(f"{folder}/tensors"), **files.load_file(f"{folder}/model")}
    return {
        "bytes": np.frombuffer(files.save(tensors), np.uint8),
        "again": files.load(files.save(found))["1.bias"],
        **found,
    }


def generation():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    prompt = AutoTokenizer.from_pretrained("distilbert/distilgpt2")("The lamp in the window", return_tensors="pt")
    ways = {
        "greedy": {},
        "beam": {"num_beams": 3, "no_repeat_ngram_size": 2},
        "sampled": {"do_sample": True, "top_p": 0.9},
    }
    torch.manual_seed(0)
    return {name: model.generate(**prompt, max_new_tokens=12, **options) for name, options in ways.items()}


def fine_tuning():
    from transformers import AutoModelForSequenceClassification as Classifier

    model = Classifier.from_pretrained("google-bert/bert-base-uncased", num_hidden_layers=3).eval()
    with_known_weights(model.classifier)
    optimizer, losses = torch.optim.AdamW(model.parameters(), 2e-5), []
    batch = {"input_ids": labels("tokens", 2000, 4, 19) + 1000, "labels": labels("labels", 2, 4)}
    for _ in range(3):
        losses.append(model(**batch).loss)
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        return {"losses": torch.stack(losses), "reloaded": Classifier.from_pretrained(folder)(**batch).logits}


def trainer():
    from transformers import AutoConfig, AutoModelForCausalLM, Trainer, TrainingArguments

    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", **TRANSFORMERS["llama"][1]))
    rows = [{"input_ids": row, "labels": row} for row in labels("tokens", 100, 24, 9)]

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(rows)

    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, num_train_epochs=2, learning_rate=1e-2, save_steps=4, report_to=[])
        Trainer(with_known_weights(model), arguments, train_dataset=rows).train()
        resumed = Trainer(model, arguments, train_dataset=rows)
        resumed.train(f"{folder}/checkpoint-4")
        arguments = TrainingArguments(folder, max_steps=2, learning_rate=1e-2, report_to=[])
        streamed = Trainer(model, arguments, train_dataset=Stream()).train()
        return {"logits": resumed.predict(rows).predictions, "streamed": np.array([streamed.training_loss])}


def pipelines():
    from transformers import pipeline

    filled = pipeline("fill-mask", "google-bert/bert-base-uncased")("A candle gives [MASK].")
    text = pipeline("text-generation", "distilbert/distilgpt2")("A candle", max_new_tokens=8, do_sample=False)
    heard = pipeline("automatic-speech-recognition", "openai/whisper-tiny")(
        np.sin(np.arange(8000, dtype=np.float32) / 9), generate_kwargs={"max_new_tokens": 4, "num_beams": 1}
    )
    words = [each["token_str"] for each in filled], text[0]["generated_text"], heard["text"]
    return {
        "scores": np.array([each["score"] for each in filled]),
        "words": np.frombuffer(str(words).encode(), np.uint8),
    }


def photo():
    from PIL import Image

    return Image.fromarray(labels("photo", 256, 300, 260, 3).byte().numpy())


def image_processors():
    """A pixel that is off by one moves a pretrained model's scores by several percent, so they must be equal."""
    from transformers import CLIPImageProcessor, DetrImageProcessor, ViTImageProcessor

    return {
        kind.__name__: kind(do_rescale=False, do_normalize=False)(photo(), return_tensors="pt").pixel_values.long()
        for kind in (CLIPImageProcessor, DetrImageProcessor, ViTImageProcessor)
    }


def vision_model(name):
    from torchvision import models

    model, pixels = with_known_weights(models.get_model(name, num_classes=7)), floats("pixels", 2, 3, 224, 224)
    address = np.frombuffer(models.get_model_weights(name).DEFAULT.url.encode(), np.uint8)
    return {**with_gradients(model, lambda: model(pixels)), "address": address}


def vision_transforms():
    from torchvision import transforms
    from torchvision.transforms import v2

    found = {}
    for each in (transforms, v2):
        torch.manual_seed(0)
        steps = [each.RandomResizedCrop(90), each.RandomHorizontalFlip(), each.ToTensor(), each.RandomCrop(80, 4)]
        steps += each.ColorJitter(0.4, 0.4, 0.4, 0.1), each.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 10, 2)
        steps += each.GaussianBlur(5), each.RandomErasing(), each.Normalize([0.5] * 3, [0.2] * 3)
        found["v2" if each is v2 else "v1"] = torch.stack([each.Compose(steps)(photo()) for _ in range(5)])
    return found


def pretrained_resnet():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return {"logits": model(transform(photo())[None])}


CASES = {
    **{f"transformers-{name}": functools.partial(transformer, name) for name in TRANSFORMERS},
    **{f"timm-{name}": functools.partial(image_model, name) for name in IMAGE_MODELS},
    **{f"vision-{name}": functools.partial(vision_model, name) for name in VISION_MODELS},
    **{f"graphs-{name}": functools.partial(graph_layer, name) for name in GRAPH_LAYERS},
    **{each.__name__: each for each in (graph_inputs, einops, safetensors, generation, fine_tuning, trainer)},
    **{each.__name__: each for each in (pipelines, image_processors, vision_transforms, pretrained_resnet)},
}


def as_array(value):
    if isinstance(value, torch.Tensor):
        return (value.float() if value.is_floating_point() else value).detach().numpy()
    return value


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if torch.__name__ == "torch":
        # torchvision's wheel is built for CUDA. Beside the CPU build it imports only once these are declared.
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    folder, mode, *names = sys.argv[1:]
    is_compiled = mode == "compiled"
    for name in names:
        try:
            outcome = {key: as_array(value) for key, value in CASES[name]().items()}
        except Exception:
            outcome = traceback.format_exc()
        Path(folder, name).write_bytes(pickle.dumps(outcome))

"""Say what a photo shows, with a ResNet-18 trained on ImageNet.

By default the weights are timm/resnet18.a1_in1k (Ross Wightman, Apache-2.0), a download of 47 MB from Hugging Face.
Install the extras first: pip install ".[vision,hub]"
"""

import argparse
import pickle
import sys

import rushlight as torch
from rushlight.vision import io, models


def published_weights():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("--weights", help="a checkpoint or safetensors file of resnet18, in place of the download")
    options = parser.parse_args()
    model, imagenet = models.resnet18().eval(), models.ResNet18_Weights.DEFAULT
    try:
        photo = io.read_image(options.photo, "RGB", apply_exif_orientation=True)
        model.load_state_dict(torch.load(options.weights or published_weights()))
    except (OSError, ValueError, RuntimeError, pickle.UnpicklingError) as error:
        sys.exit(str(error))
    prepare = imagenet.transforms(resize_size=235, interpolation="bicubic")
    with torch.no_grad():
        chances = model(prepare(photo)[None])[0].softmax(0)
    for chance, number in zip(*chances.topk(5)):
        print(f"{chance.item():6.1%}  {imagenet.meta['categories'][number]}")


if __name__ == "__main__":
    main()

import hashlib
import io
import pickle
import re

import pytest

import rushlight as rl
from rushlight.vision import models

# As torchvision's documentation lists them.
PARAMETERS = {
    "alexnet": 61100840, "densenet121": 7978856, "densenet161": 28681000, "densenet169": 14149480,
    "densenet201": 20013928, "inception_v3": 27161264, "mobilenet_v2": 3504872, "mobilenet_v3_large": 5483032,
    "mobilenet_v3_small": 2542856, "resnet101": 44549160, "resnet152": 60192808, "resnet18": 11689512,
    "resnet34": 21797672, "resnet50": 25557032, "resnext101_32x8d": 88791336, "resnext50_32x4d": 25028904,
    "squeezenet1_0": 1248424, "squeezenet1_1": 1235496, "vgg11": 132863336, "vgg11_bn": 132868840,
    "vgg13": 133047848, "vgg13_bn": 133053736, "vgg16": 138357544, "vgg16_bn": 138365992, "vgg19": 143667240,
    "vgg19_bn": 143678248, "vit_b_16": 86567656, "vit_b_32": 88224232, "vit_h_14": 632045800, "vit_l_16": 304326632,
    "vit_l_32": 306535400, "wide_resnet101_2": 126886696, "wide_resnet50_2": 68883240,
}  # fmt: skip
NAMES = {
    "alexnet": ["features.10.bias", "classifier.1.weight", "classifier.6.bias"],
    "densenet121": ["features.denseblock4.denselayer16.norm2.running_var", "features.transition3.conv.weight"],
    "inception_v3": ["Mixed_7c.branch3x3dbl_3b.conv.weight", "Mixed_6a.branch3x3.bn.bias", "AuxLogits.fc.bias"],
    "mobilenet_v2": ["features.1.conv.1.weight", "features.17.conv.3.bias", "features.18.0.weight"],
    "mobilenet_v3_small": ["features.1.block.1.fc2.bias", "features.12.1.weight", "classifier.3.bias"],
    "resnet50": ["layer1.0.downsample.1.num_batches_tracked", "layer4.2.conv3.weight", "fc.bias"],
    "squeezenet1_0": ["features.5.squeeze.bias", "features.12.expand3x3.weight", "classifier.1.bias"],
    "vgg16_bn": ["features.41.running_mean", "classifier.3.weight"],
    "vit_b_16": ["class_token", "encoder.layers.encoder_layer_11.mlp.3.bias", "heads.head.weight"],
}


@pytest.mark.parametrize("name", models.list_models())
def test_sizes_names_and_output_shape(name):
    side = 299 if name == "inception_v3" else 224
    with rl.device("meta"):
        model = models.get_model(name).eval()
        assert model(rl.empty(2, 3, side, side)).shape == (2, 1000)
    assert sum(each.numel() for each in model.parameters()) == PARAMETERS[name]
    assert model.state_dict().keys() >= set(NAMES.get(name, ()))
    assert all(name in weights.url for weights in models.get_model_weights(name))


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.resnet18(num_classes=4, zero_init_residual=True),
        lambda: models.mobilenet_v3_small(num_classes=4, width_mult=0.5, dropout=0),
        lambda: models.DenseNet(8, (2, 2), 16, num_classes=4, memory_efficient=True),
        lambda: models.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=4, representation_size=8),
    ],
    ids=["resnet", "mobilenet", "densenet", "vit"],
)
def test_a_model_learns_a_batch(make):
    rl.manual_seed(0)
    model, images, labels = make(), rl.randn(8, 3, 32, 32), rl.arange(8) % 4
    optimizer = rl.optim.Adam(model.parameters(), 0.003)
    for _ in range(40):
        optimizer.zero_grad()
        (logits := model(images)).log_softmax(1)[range(8), labels].mean().neg().backward()
        optimizer.step()
        if logits.argmax(1).equal(labels):
            break
    assert logits.argmax(1).equal(labels)
    assert all(each.grad is not None for each in model.parameters())


def test_dilation_keeps_the_resolution_and_inception_has_two_heads():
    with rl.device("meta"):
        trunk = rl.nn.Sequential(*models.resnet50(replace_stride_with_dilation=[False, True, True]).children())[:-2]
        assert trunk(rl.empty(1, 3, 64, 64)).shape == (1, 2048, 8, 8)
        assert [block.conv2.dilation[0] for block in trunk[-1]] == [2, 4, 4]
        assert models.inception_v3(num_classes=7)(rl.empty(2, 3, 299, 299)).aux_logits.shape == (2, 7)


def publish(server, monkeypatch, weights, state):
    rl.save(state, content := io.BytesIO())
    path = f"/model-{hashlib.sha256(content.getvalue()).hexdigest()[:8]}.pth"
    server.files[path] = content.getvalue()
    monkeypatch.setattr(weights.value, "url", server.url + path)


def test_every_way_to_ask_for_weights(server, monkeypatch):
    weights, state = models.SqueezeNet1_1_Weights.IMAGENET1K_V1, models.squeezenet1_1().state_dict()
    publish(server, monkeypatch, weights, state)
    for chosen in ({"weights": weights}, {"weights": "DEFAULT"}, {"weights": repr(weights)}, {"pretrained": True}):
        rl.testing.assert_close(models.squeezenet1_1(**chosen).state_dict(), state)
    assert len(server.requests) == 1
    assert models.get_weight("SqueezeNet1_1_Weights.DEFAULT") is pickle.loads(pickle.dumps(weights)) is weights
    assert weights.meta["categories"][281] == "tabby" and len(set(weights.meta["categories"])) == 1000
    assert weights.transforms()(rl.zeros(3, 300, 260, dtype=rl.uint8)).shape == (3, 224, 224)
    with pytest.raises(ValueError, match="has 1000 classes, not 10"):
        models.squeezenet1_1(weights=weights, num_classes=10)
    with pytest.raises(TypeError, match="one of SqueezeNet1_0_Weights"):
        models.squeezenet1_0(weights=weights)
    with pytest.raises(KeyError, match="IMAGENET1K_V1, DEFAULT, not 'best'"):
        models.squeezenet1_1(weights="best")


def test_the_older_names_in_published_files(server, monkeypatch):
    state = models.densenet121().state_dict()
    old = {
        re.sub(r"(layer\d+\.\D+)(\d)", r"\1.\2", name): each for name, each in state.items() if "batches" not in name
    }
    assert "features.denseblock1.denselayer1.norm.1.weight" in old
    publish(server, monkeypatch, models.DenseNet121_Weights.DEFAULT, old)
    rl.testing.assert_close(models.densenet121(weights="DEFAULT").state_dict(), state)


def test_listing():
    assert models.list_models(models, "vgg1[13]*", ["*_bn"]) == ["vgg11", "vgg13"]
    with pytest.raises(ValueError, match="Unknown model lenet"):
        models.get_model("lenet")

"""A case for every `npx` operator."""

import functools
import math
import tempfile
from pathlib import Path

import numpy as np
from large.checks import MANY, Operand, by_rows, case
from large.tensors import BITS, LENGTH, LIMIT, PLACES, blank, keep_only, noise, period, repeating, windows

import rushlight
from rushlight import npx

NO_GRADIENT = "it has no gradient"
ROWS, POSITIVE = Operand(MANY, 1000), Operand(MANY, 1000, low=0.5, high=5)
BOXES, VECTOR = Operand(MANY, 10, 20, 5), Operand(MANY)


def operator(name, *operands, along=0, backward=True, note="", **settings):
    """The operator that `name` starts with, called with these operands and settings."""
    function = functools.reduce(getattr, name.partition(":")[0].split("."), npx)
    by_rows(
        f"npx.{name}", functools.partial(function, **settings), *operands, along=along, backward=backward, note=note
    )


def indices(*shape, high, low=0):
    return Operand(*shape, dtype="int32", low=low, high=high)


def floats(*shape, **options):
    return Operand(*shape, dtype="float32", **options)


# Elementwise

for kind in ("relu", "sigmoid", "erf", "smooth_l1"):
    operator(kind, ROWS)
for kind in ("gamma", "gammaln", "digamma"):
    operator(kind, POSITIVE)
operator("erfinv", Operand(MANY, 1000, low=-0.9, high=0.9))
operator("activation: softrelu", ROWS, act_type="softrelu")
operator("activation: softsign", ROWS, act_type="softsign")
operator("leaky_relu: leaky", ROWS)
operator("leaky_relu: gelu", ROWS, act_type="gelu")
operator("leaky_relu: prelu", ROWS, Operand(1000), act_type="prelu")
operator("cast", Operand(MANY, 1000, dtype="int16", low=-999, high=999), dtype="uint8", note="to uint8")
by_rows("npx.cast: floats", lambda x: npx.cast(npx.cast(x, "bfloat16"), "float16"), ROWS, note="to bfloat16 and back")
operator("stop_gradient", ROWS, backward=NO_GRADIENT)


@case("npx.constraint_check")
def constraint_check():
    """bool [n], all true, and then with one false element at each place in turn"""
    mask = repeating(np.ones(period(1), bool), [LENGTH], writable=windows())
    assert npx.constraint_check(mask, "false").item() is True
    for place in PLACES:
        mask.numpy()[place] = False
        np.testing.assert_raises_regex(ValueError, "false", npx.constraint_check, mask, "false")
        mask.numpy()[place] = True


@case("npx.dropout")
def dropout():
    """float16 [n]; half is dropped, no mask repeats, and the gradient has the same mask; forward and backward"""
    keep_only(windows())
    data, upstream = noise([LENGTH], low=1).requires_grad_(), noise([LENGTH], seed=1)
    result = npx.dropout(data, mode="always")
    masks = [result[part] != 0 for part in windows()]
    assert all(result[part].equal(2 * data[part] * mask) for part, mask in zip(windows(), masks))
    assert all(0.45 < mask.float().mean() < 0.55 for mask in masks)
    assert not any(result[:2048].bool().equal(result[start:][:2048].bool()) for start in (LIMIT // 2, LIMIT))
    (gradient,) = rushlight.autograd.grad(result, data, upstream)
    assert all(gradient[part].equal(2 * upstream[part] * mask) for part, mask in zip(windows(), masks))


# Shapes

operator("batch_flatten", BOXES)
operator("reshape", BOXES, newshape=(-2, -5, -1))
operator("reshape_like", ROWS, Operand(MANY, 10, 100, fixed=True))
operator("broadcast_like", Operand(MANY, 1), Operand(MANY, 1000, fixed=True), note="to [n, 1000]")
operator("slice", ROWS, begin=(None, 900), end=(None, 3), step=(None, -70), note="a negative step")


@case("npx.arange_like")
def arange_like():
    """float16 [n], in steps that fall on 2^31 and 2^32"""
    keep_only(windows())
    result = npx.arange_like(noise([LENGTH]), start=1, repeat=LIMIT >> 10)
    assert [result[place].item() for place in PLACES] == [1 + (place >> (BITS - 10)) for place in PLACES]


@case("npx.shape_array")
def shape_array():
    """float16 [n, 3], expanded"""
    assert npx.shape_array(noise([LENGTH, 1]).expand(-1, 3)).tolist() == [LENGTH, 3]


# Indices


def _coordinates(columns):
    return rushlight.stack([rushlight.arange(len(columns)), columns.long()])


COLUMNS = indices(MANY, high=1000)
operator("pick", ROWS, indices(MANY, low=-9, high=1500), mode="wrap")
by_rows("npx.gather_nd", lambda data, columns: npx.gather_nd(data, _coordinates(columns)), ROWS, COLUMNS)
by_rows("npx.index_add", lambda a, at, values: npx.index_add(a, _coordinates(at), values), ROWS, COLUMNS, VECTOR)
by_rows("npx.index_update", lambda a, at, values: npx.index_update(a, _coordinates(at), values), ROWS, COLUMNS, VECTOR)
operator("one_hot", COLUMNS, depth=1000, off_value=2, dtype="uint8", note="to uint8 [n, 1000]")
operator("embedding", indices(MANY, high=50), Operand(50, 1000), note="to float16 [n, 1000]")
operator("topk", ROWS, k=2, ret_typ="both")


@case("npx.topk: one long axis")
def long_topk():
    """float16 [n]; indices past 2^32 as int64, and refused as float32"""
    data = noise([LENGTH], writable=windows())
    data.numpy()[PLACES] = range(3, 3 + len(PLACES))
    assert npx.topk(data, k=len(PLACES), dtype="int64").tolist() == PLACES[::-1]
    np.testing.assert_raises_regex(ValueError, "int64", npx.topk, data, dtype="float32" if BITS > 24 else "float16")


@case("npx.nonzero")
def nonzero():
    """bool [n]; every coordinate"""
    pattern = np.random.default_rng(0).random(period(1)) < 0.001
    mask = repeating(pattern, [LENGTH], writable=windows())
    mask.numpy()[PLACES] = True
    expected = (np.arange(0, LENGTH, len(pattern))[:, None] + np.flatnonzero(pattern)).ravel()
    np.testing.assert_array_equal(npx.nonzero(mask)[:, 0], np.union1d(expected[expected < LENGTH], PLACES))


# Norms and sequences

STATISTICS = Operand(MANY), Operand(MANY), Operand(MANY, fixed=True), Operand(MANY, low=1, fixed=True)
_training = npx.train_mode()(functools.partial(npx.batch_norm, fix_gamma=False))
by_rows("npx.batch_norm", _training, Operand(2, MANY, 500), *STATISTICS, along=1, note="training")
operator("layer_norm", ROWS, Operand(1000), Operand(1000))
operator("norm: order 2", ROWS, axis=1)
operator("norm: order 1", ROWS, ord=1, axis=1)
operator("softmax", ROWS)
operator("softmax: lengths", ROWS, COLUMNS, use_length=True)
operator("log_softmax", Operand(MANY, 4, 256), axis=1, temperature=2, note="along axis 1")
operator("sequence_mask", Operand(5, MANY, 200), indices(MANY, high=6), use_sequence_length=True, value=7, along=1)
operator("ctc_loss", Operand(8, MANY, 1000), indices(MANY, 3, low=1, high=1000))

# Layers

operator("batch_dot", floats(MANY, 32, 64), floats(MANY, 64, 1))
operator("fully_connected", floats(MANY, 1000), floats(16, 1000), floats(16), no_bias=False)
operator("convolution", floats(MANY, 4, 32, 32), floats(4, 4, 2, 2), floats(4), stride=(4, 4), num_filter=4)
operator(
    "deconvolution", floats(MANY, 1, 16, 16), floats(1, 16, 2, 2), floats(16), stride=(2, 2), num_filter=16,
    note="to [n, 16, 32, 32]",
)  # fmt: skip
operator("pooling: max", Operand(MANY, 2, 16, 128), kernel=(8, 4), stride=(8, 4))
operator("pooling: avg", Operand(MANY, 4, 4, 64), kernel=(4, 4), stride=(4, 4), pool_type="avg", layout="NHWC")
operator("pooling: global", Operand(MANY, 2, 32, 32), global_pool=True)
operator(
    "rnn", floats(2, MANY, 2000), floats(4 * 2 * (2000 + 2 + 2), low=-0.02, high=0.02), *[floats(1, MANY, 2)] * 2,
    mode="lstm", state_size=2, num_layers=1, along=1, note="an LSTM",
)  # fmt: skip


def _regions(data):
    numbers = rushlight.arange(len(data), dtype=rushlight.float32).unsqueeze(1)
    return npx.roi_pooling(
        data, rushlight.cat([numbers, numbers.new_tensor([3, 2, 9, 12]).expand(len(data), 4)], 1), (2, 2), 1
    )


by_rows("npx.roi_pooling", _regions, Operand(MANY, 2, 32, 32))

# Detection

ANCHORS = npx.multibox_prior(rushlight.empty(1, 1, 2, 4), (0.3, 0.6), (1, 2, 0.5))


def objects(generator, count, room=4):
    """Three boxes an image, and then padding."""
    labels = np.full((count, room, 5), -1.0)
    labels[:, :3] = generator.uniform([0, 0, 0, 0.5, 0.5], [9, 0.4, 0.4, 1, 1], (count, 3, 5))
    labels[..., 0] = np.floor(labels[..., 0])
    return labels


by_rows(
    "npx.multibox_target",
    lambda logits, labels: npx.multibox_target(ANCHORS, labels, logits, negative_mining_ratio=2),
    Operand(MANY, 1000, 32), floats(MANY, 4, 5, make=objects), backward=NO_GRADIENT, note="logits, with mining",
)  # fmt: skip
by_rows(
    "npx.multibox_detection",
    lambda chances, offsets: npx.multibox_detection(chances, offsets, ANCHORS, force_suppress=True),
    Operand(MANY, 1000, 32, low=0, high=1), Operand(MANY, 128), backward=NO_GRADIENT,
)  # fmt: skip


@case("npx.multibox_prior")
def multibox_prior():
    """float16 [1, n, 4] as the result, against the formula"""
    width = 1 << (BITS - 4) // 2
    height, sizes = LIMIT // (16 * width) + 3, np.array([0.1, 0.2, 0.3, 0.4])
    keep_only(windows(16 * height * width), 16 * height * width)
    found = npx.multibox_prior(noise([1, 1, height, width]), sizes.tolist()).view(-1)
    assert len(found) == 16 * height * width > LIMIT
    for part in windows(len(found), 256):
        row, column, size, side = np.unravel_index(np.arange(part.start, part.stop), (height, width, 4, 4))
        centre = np.where(side % 2, (row + 0.5) / height, (column + 0.5) / width)
        reach = sizes[size] / 2 * np.where(side % 2, 1, height / width)
        np.testing.assert_allclose(found[part], centre + np.where(side < 2, -reach, reach), atol=1e-3)


# Images

BYTES, PIXELS = Operand(MANY, 16, 64, 3, dtype="uint8", low=0, high=256), Operand(MANY, 16, 64, 3)
operator("image.to_tensor", BYTES)
operator("image.normalize", Operand(MANY, 3, 16, 64), mean=(0.1, 0.2, 0.3), std=(1, 2, 3))
operator("image.crop", PIXELS, x=3, y=5, width=20, height=2)
operator("image.flip_top_bottom", PIXELS)
operator("image.flip_left_right", PIXELS)
operator("image.random_flip_top_bottom", BYTES, p=0.99)
operator("image.random_flip_left_right", BYTES, p=0.99)
operator("image.resize", floats(MANY, 128, 8, 3), size=(5, 3))
operator("image.random_crop", PIXELS, width=20, height=2)
operator("image.random_resized_crop", BYTES, width=3, height=2, area=(0.02, 0.04))
operator("image.adjust_lighting", PIXELS, alpha=(0.01, 0.2, 0.3))
operator("image.random_lighting", BYTES, alpha_std=0.5)
operator("image.random_brightness", PIXELS, min_factor=0.5, max_factor=1.5)
for kind in ("contrast", "saturation", "hue"):
    operator(f"image.random_{kind}", BYTES, min_factor=0.2, max_factor=0.4)
operator("image.random_color_jitter", BYTES, brightness=0.3, contrast=0, saturation=0.3, hue=0)

# Samplers


def sampler(name, tested, draw, mean, variance):
    def run():
        npx.random.seed(0)
        keep_only(windows())
        samples = draw().view(-1)
        assert len(samples) >= LENGTH
        for part in (samples[part].double() for part in windows(len(samples))):
            for half in part.chunk(2):
                assert abs(half.mean() - mean) < 5 * math.sqrt(variance / len(half))
                assert abs(half.var() / variance - 1) < 0.25
        assert not any(samples[:2048].equal(samples[start:][:2048]) for start in (LIMIT // 2, LIMIT))

    run.__doc__ = f"{tested}; the mean and variance at each place, and that no samples repeat"
    case(f"npx.{name}")(run)


sampler("random.bernoulli", "uint8 [n]", lambda: npx.random.bernoulli(0.3, size=LENGTH, dtype="uint8"), 0.3, 0.21)
sampler("random.uniform_n", "float16 [n]", lambda: npx.random.uniform_n(1, 4, LENGTH, "float16"), 2.5, 0.75)
sampler("random.normal_n", "float16 [n]", lambda: npx.random.normal_n(3, 2, LENGTH, "float16"), 3, 4)
sampler("scalar_poisson", "uint8 [n]", lambda: npx.scalar_poisson(0.5, LENGTH, dtype="uint8"), 0.5, 0.5)
sampler(
    "tensor_poisson", "uint8 [n], from float16 rates",
    lambda: npx.tensor_poisson(noise([LENGTH], low=0, high=1), dtype="uint8"), 0.5, 0.5 + 1 / 12,
)  # fmt: skip


# Exchange


def _round_trip(write):
    data = noise([LENGTH], "uint8", 0, 256)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "data"), data)
        loaded = npx.load(Path(folder, "data"))
    loaded = loaded["data"] if isinstance(loaded, dict) else loaded
    assert loaded.shape == data.shape and all(loaded[part].equal(data[part]) for part in windows())


@case("npx.save")
def save():
    """uint8 [n], to a .npy file and back"""
    _round_trip(npx.save)


@case("npx.load")
def load():
    """uint8 [n], to a .params file and back"""
    _round_trip(lambda path, data: npx.save(path, {"data": data}))


@case("npx.savez")
def savez():
    """uint8 [n], to a .npz file and back"""
    _round_trip(lambda path, data: npx.savez(path, data=data))


for kind in ("read", "write"):
    export = getattr(npx, f"to_dlpack_for_{kind}")
    by_rows(
        f"npx.to_dlpack_for_{kind}", lambda x, export=export: npx.from_dlpack(export(x.view(-1))).view(x.shape),
        ROWS, note="as one vector", backward=NO_GRADIENT,
    )  # fmt: skip


@case("npx.from_dlpack")
def from_dlpack():
    """float16 [n] from NumPy, whose writes it sees"""
    array = blank([LENGTH], "float16", writable=windows()).numpy()
    shared = npx.from_dlpack(array)
    array[PLACES] = range(1, 1 + len(PLACES))
    assert [shared[place].item() for place in PLACES] == array[PLACES].tolist()


def _certain(generator, count):
    return np.eye(512)[generator.integers(0, 512, count)]


CERTAIN = floats(MANY, 512, make=_certain, fixed=True)
operator("random.categorical", CERTAIN, note="each row certain of its own outcome")
by_rows(
    "npx.random.multinomial",
    lambda p: npx.random.multinomial(9, p),
    CERTAIN,
    least=0.25,  # it has many temporaries of a gigabyte or two
    note="each row certain of its own outcome",
)

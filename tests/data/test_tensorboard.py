import struct

from tensorboardX.proto.event_pb2 import Event

import rushlight as rl
from rushlight.utils.tensorboard import SummaryWriter


def values_in(path):
    content = path.read_bytes()
    while content:
        (length,) = struct.unpack_from("<Q", content)
        yield from Event.FromString(content[12 : 12 + length]).summary.value
        content = content[16 + length :]


def test_tensors_are_written(tmp_path):
    with SummaryWriter(log_dir=tmp_path) as writer:
        writer.add_scalar("loss", rl.ones((), requires_grad=True) * 1.5, 3)
        writer.add_histogram("weights", rl.arange(10).bfloat16(), global_step=3)
        writer.add_image("picture", rl.rand(3, 4, 5))
    found = {each.tag: each for path in tmp_path.iterdir() for each in values_in(path)}
    assert (found["loss"].simple_value, found["weights"].histo.sum, found["picture"].image.width) == (1.5, 45, 5)

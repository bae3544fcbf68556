"""Philox, the way that its words are dealt out, and the GPUs' generators."""

from __future__ import annotations

import struct
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import rushlight as rl
from rushlight.codegen import Index, Indices, int64, uint32, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda.sampling import philox
from rushlight.nn import functional
from rushlight.runtime.cuda.launch import prepare
from rushlight.utils.checkpoint import checkpoint, get_device_states, set_device_states

# Counter, key and result, from the known answers that come with Salmon and others' Random123.
KNOWN = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
DRAWS = [
    lambda: rl.rand(300, device="cuda"),
    lambda: rl.randn(300, device="cuda"),
    lambda: rl.poisson(rl.full((300,), 20.0, device="cuda")),
    lambda: rl.randperm(300, device="cuda"),
    lambda: functional.dropout(rl.ones(300, device="cuda")),
    lambda: functional.scaled_dot_product_attention(*[rl.eye(16, device="cuda")[None, None]] * 3, dropout_p=0.5),
]


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(7)


@gpu_kernel
def one_counter(seed: Index, offset: Index, position: Index, words: Indices):
    with when(grid_thread() == 0):
        for number, word in enumerate(philox(seed, offset, position, uint32)):
            words[number] = word.to(int64)


def words_of(seed, offset, position):
    words = rl.empty(4, dtype=rl.int64, device="cuda")
    prepare(one_counter, words.device, 1)(seed, offset, position, words.data_ptr())
    return words.tolist()


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN)
def test_known_answers(counter, key, expected):
    assert words_of(*struct.unpack("<3q", struct.pack("<6I", *key, *counter))) == expected


def test_a_state_is_pytorchs_seed_and_offset_which_decide_the_words():
    generator = rl.Generator("cuda").set_state(rl.tensor([-5, 4 << 40]).view(rl.uint8))
    drawn = rl.rand(2100, device="cuda", generator=generator) * 2**24
    assert drawn[1024 + 9 : 2048 : 256].tolist() == [word % 2**24 for word in words_of(-5, 1 << 40, 256 + 9)]
    assert generator.get_state().view(rl.int64).tolist() == [-5, (4 << 40) + 4]
    assert (generator.initial_seed(), generator.get_offset()) == (2**64 - 5, (4 << 40) + 4)
    assert rl.rand(2100, device="cuda", generator=generator.set_offset(4 << 40)).equal(drawn / 2**24)


@pytest.mark.parametrize("dtype", [rl.bfloat16, rl.float32, rl.float64])
@pytest.mark.parametrize("function", [rl.rand, rl.randn])
def test_every_element_is_written_whatever_the_size_and_address(function, dtype):
    whole = function(2049, dtype=dtype, device="cuda")
    for size in (17, 513, 1025):
        rl.cuda.manual_seed(7)
        memory = rl.zeros(size + 2, dtype=dtype, device="cuda")
        function(size, out=memory[1:-1])
        assert memory.equal(functional.pad(whole[:size], (1, 1)))


def test_a_threads_normal_variates_and_successive_draws_are_independent():
    first, second = (rl.randn(16, 4, 256, device="cuda").transpose(0, 1).flatten(1) for _ in range(2))
    variates = rl.cat([first, second]).cpu().numpy()
    assert np.abs(np.corrcoef([*variates, *variates**2]) - np.eye(16)).max() < 0.07


def test_every_permutation_is_as_likely():
    _, counts = np.unique([rl.randperm(3, device="cuda").tolist() for _ in range(300)], axis=0, return_counts=True)
    assert len(counts) == 6 and stats.chisquare(counts).pvalue > 1e-3
    assert sorted(rl.randperm(5000, device="cuda").tolist()) == list(range(5000))


@pytest.mark.parametrize("draw", DRAWS)
def test_draws_move_only_their_own_devices_generator(draw):
    host, (own, *others) = rl.get_rng_state(), rl.cuda.get_rng_state_all()
    with rl.random.fork_rng():
        first, second = draw(), draw()
        assert rl.get_rng_state().equal(host) and all(map(rl.equal, rl.cuda.get_rng_state_all()[1:], others))
    assert not first.equal(second) and draw().equal(first)
    rl.cuda.set_rng_state(own)
    assert draw().equal(first)
    rl.manual_seed(8)
    assert not draw().equal(first)


@pytest.mark.parametrize("draw", DRAWS[:3] + DRAWS[4:5])
def test_a_graph_never_replays_one_draw(draw):
    draw()
    with rl.cuda.graph(rl.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="CUDA graph"):
        draw()


def test_seeding_one_gpu_and_all():
    rl.cuda.manual_seed(3)
    assert [each.initial_seed() for each in rl.cuda.default_generators] == [3] + [7] * (rl.cuda.device_count() - 1)
    rl.cuda.seed_all()
    assert {each.initial_seed() for each in rl.cuda.default_generators} == {rl.cuda.initial_seed()} != {3}
    assert rl.initial_seed() == 7


def test_fork_rng_keeps_to_the_listed_gpus():
    for devices, offset in (([0], 0), (["cuda"], 0), ([], 4)):
        with rl.random.fork_rng(devices):
            DRAWS[0]()
        assert rl.cuda.default_generators[0].get_offset() == offset


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_drops_the_same_elements_again(reentrant):
    x = rl.ones(300, device="cuda", requires_grad=True)
    y = checkpoint(lambda x: functional.dropout(x) * rl.rand_like(x), x, use_reentrant=reentrant)
    DRAWS[0]()
    state = rl.cuda.get_rng_state()
    y.sum().backward()
    assert x.grad.equal(y) and rl.cuda.get_rng_state().equal(state)


def test_seeding_does_not_start_cuda_and_a_fork_covers_gpus_that_start_inside_it():
    program = """
import sys, rushlight as rl
rl.manual_seed(3), rl.cuda.manual_seed_all(5)
assert "cupy" not in sys.modules
with rl.random.fork_rng():
    inside = rl.rand(9, device="cuda")
assert rl.cuda.initial_seed() == 5 and rl.rand(9, device="cuda").equal(inside)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.rand(2, device="cuda", generator=rl.Generator()), "'cuda' device type for generator.*'cpu'"),
        (lambda: rl.randperm(2, generator=rl.Generator("cuda")), "'cpu' device type for generator.*'cuda'"),
        (lambda: rl.cuda.set_rng_state(rl.get_rng_state()), "16 bytes"),
        (lambda: rl.Generator("cuda").set_offset(6), "multiple of 4"),
        (lambda: rl.Generator().get_offset(), "offset"),
        (lambda: rl.cuda.get_rng_state(99), "ordinal"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_the_states_of_the_arguments_devices_are_put_back():
    gpus, states = get_device_states(rl.ones(1), {"nested": [rl.ones(1, device="cuda")]})
    first = rl.rand(9, device="cuda").tolist()
    set_device_states(gpus, states)
    assert gpus == [0] and rl.rand(9, device="cuda").tolist() == first

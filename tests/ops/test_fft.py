import numpy as np
import pytest
import scipy.fft
from records import Array, Case, Record, assert_matches, check_gradients, checking

import rushlight as rl

CASES = {
    "": [Case(Array(3, 10)), Case(Array(7, 2), 9, 0, "ortho"), Case(Array(0, 9), 4, -1, "forward")],
    "2": [Case(Array(2, 4, 6)), Case(Array(5, 2, 4), (3, 7), (2, 0), "forward")],
    "n": [Case(Array(2, 3, 4)), Case(Array(3, 4, 5), (6, 3), None, "ortho")],
}
REAL, EITHER = ("float32", "float64"), ("complex64", "float64")

RECORDS = [
    *(
        Record(f"fft.{name}{suffix}", getattr(scipy.fft, name + suffix), cases, REAL if real else EITHER)
        for name, real in {"fft": 0, "ifft": 0, "rfft": 1, "irfft": 0, "hfft": 0, "ihfft": 1}.items()
        for suffix, cases in CASES.items()
    ),
    Record("fft.fftshift", np.fft.fftshift, [Case(Array(3, 4)), Case(Array(5, 2), 0)]),
    Record("fft.ifftshift", np.fft.ifftshift, [Case(Array(3, 4)), Case(Array(5, 2), 0)]),
    Record("fft.fftfreq", np.fft.fftfreq, [Case(5), Case(4, 0.1)], order=0, meta=False),
    Record("fft.rfftfreq", np.fft.rfftfreq, [Case(5), Case(4, 0.1)], order=0, meta=False),
]

test_record = checking(RECORDS)


@pytest.mark.parametrize("length", [6, 7])
@pytest.mark.parametrize("name", ["fft2", "irfft2", "hfft2"])
def test_complex_gradients(name, length):
    signal = Array(3, 4).draw(np.random.default_rng(0), "complex128")
    check_gradients(lambda x: getattr(rl.fft, name)(x * x, (3, length)), [signal], order=2)


def test_short_time_transform_and_its_inverse():
    signal, window = Array(2, 50).draw(np.random.default_rng(0), "float64"), rl.hann_window(12, dtype=rl.float64)
    spectra = rl.stft(signal, 16, 4, 12, window, return_complex=True)
    padded = np.pad(signal.numpy(), ((0, 0), (8, 8)), "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 16, -1)[:, ::4]
    assert_matches(spectra, np.fft.rfft(frames * np.pad(window.numpy(), 2)).mT)
    assert_matches(rl.istft(spectra, 16, 4, 12, window, length=50), signal)
    check_gradients(lambda x: rl.istft(x, 16, 4, 12, window), [spectra])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.fft.fft(rl.ones(4), 0), "data points"),
        (lambda: rl.fft.rfft(rl.ones(4, dtype=rl.complex64)), "real input"),
        (lambda: rl.fft.fftn(rl.ones(2, 2), dim=(0, -2)), "distinct"),
        (lambda: rl.fft.fft(rl.ones(4), norm="unit"), "norm"),
        (lambda: rl.stft(rl.ones(40), 8), "return_complex"),
        (lambda: rl.istft(rl.ones(5, 3, dtype=rl.complex64), 8, window=rl.zeros(8)), "inverted"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_long_single_precision_transforms():
    signal = Array(3, 30, 50).draw(np.random.default_rng(0), "float32")
    spectrum = rl.fft.rfft2(signal)
    assert_matches(spectrum, np.fft.rfft2(signal.double().numpy()))
    assert_matches(rl.fft.irfft2(spectrum, norm="forward"), signal * 1500)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(37, 64), (3, 21, 100), (5, 6, 126), (300, 4), (40, 39), (4, 22, 26)])
def test_many_lines(shape, dtype):
    """Sizes that reach the compiled kernel, with each radix and a part-filled vector, and sizes that it declines."""
    real, imag = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    tolerance = 20 * np.finfo(dtype).eps
    for name in ("fft", "ifft", "rfft", "irfft", "fftn", "ifft2", "rfftn", "irfft2", "hfft"):
        for norm in (None, "ortho"):
            for turned in (False, True):
                signal = real if name[0] == "r" else real + 1j * imag
                signal = signal.T.copy().T if turned else signal
                expected = getattr(scipy.fft, name)(signal.astype(np.result_type(signal, "float64")), norm=norm)
                found = getattr(rl.fft, name)(rl.from_numpy(signal), norm=norm).numpy()
                assert np.abs(found - expected).max() < tolerance * np.abs(expected).max(), name


def test_lines_do_not_mix():
    signal = rl.ones(40, 64)
    signal[7, 3] = np.nan
    assert rl.fft.rfft(signal).isnan().any(1).nonzero().tolist() == [[7]]

"""What the tests of `compile` share. Eager mode, which the other tests check against NumPy, is their reference."""

import contextlib
import copy
import io

import rushlight as rl


def compiled(function, **options):
    """Recorded however small its tensors are."""
    return rl.compile(function, options={"always_record": True}, **options)


def explained(function, *arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        return rl.explain(function, *arguments)


def results_and_gradients(function, parameters, arguments):
    rl.manual_seed(1)
    result = function(*arguments)
    leaves = [each for each in (*parameters, *arguments) if isinstance(each, rl.Tensor) and each.requires_grad]
    if not result.requires_grad:
        return result, []
    return result, rl.autograd.grad(result, leaves, rl.randn_like(result))


def assert_same(function, *arguments, tolerance=1e-4, calls=3):
    """Several calls, since later ones reuse programs and packed weights."""
    twin, is_module = copy.deepcopy(function), isinstance(function, rl.nn.Module)
    fast = compiled(twin)
    for _ in range(calls):
        expected, found = (
            results_and_gradients(call, list(owner.parameters()) if is_module else [], arguments)
            for call, owner in ((function, function), (fast, twin))
        )
        rl.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
        assert found[0].stride() == expected[0].stride()
    if is_module:
        rl.testing.assert_close(twin.state_dict(), function.state_dict(), rtol=tolerance, atol=tolerance)

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as rl


class Image(rl.Tensor):
    pass


class Logged(Image):
    calls = []

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        cls.calls.append(func.__name__)
        if func is rl.exp:
            return "replaced"
        return super().__torch_function__(func, types, args, kwargs)


def test_results_keep_the_class_and_the_gradient():
    source = rl.ones(2, 2, requires_grad=True)
    image = source.as_subclass(Image)
    results = [
        image + 1, 2 * image, source * image, image.view(4), image.t(), image[0], image.detach(), image.double(),
        rl.cat([source, image]), image.max(0).values, *image.unbind(), copy.deepcopy(image.detach()).sum(),
    ]  # fmt: skip
    assert [type(each) for each in results] == [Image] * len(results)
    assert type(source * 2) is type(image.as_subclass(rl.Tensor)) is type(rl.nn.Parameter(source) * 2) is rl.Tensor
    (image * image).sum().backward()
    assert type(source.grad) is rl.Tensor and source.grad.tolist() == [[2, 2], [2, 2]]
    assert repr(image.detach()[0].cpu()) == "Image([1., 1.])"


def test_the_most_derived_class_is_asked_once_for_each_call_on_any_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(rl.ones, 1).result()
        logged = Logged([1.0])
        Logged.calls.clear()
        assert type(pool.submit(rl.stack, [Image([2.0]), logged]).result()) is Logged
    assert (rl.exp(input=logged), Logged.calls) == ("replaced", ["stack", "exp"])


def test_unrelated_classes_do_not_mix():
    class Mask(rl.Tensor):
        pass

    with pytest.raises(TypeError, match="no implementation found for add"):
        rl.add(Image([1.0]), Mask([1.0]))


def test_python_functions_can_be_overridden():
    def twice(x):
        if rl.overrides.has_torch_function([x]):
            return rl.overrides.handle_torch_function(twice, [x], x)
        return x + x

    Logged.calls.clear()
    assert type(twice(Logged([1.0]))) is Logged and Logged.calls == ["twice"]


def test_the_hook_is_open_only_while_an_instance_lives():
    program = """
import rushlight as rl
from rushlight.core.modes import intercepted
class Image(rl.Tensor): pass
parameter = rl.nn.Parameter(rl.empty(1))
print(bool(intercepted), bool((image := Image(1)) is not None and intercepted))
del image
print(bool(intercepted))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True", "False"]

"""Module: members, hooks, state dicts, conversions and copies; containers; lazy layers; `nn.utils`."""

import copy
import pickle

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.nn.utils import parametrize, prune
from rushlight.nn.utils.stateless import functional_call


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2, bias=False)
        self.second.weight = self.first.weight
        self.count = nn.Buffer(rl.zeros((), dtype=rl.int64))
        self.register_buffer("cache", rl.ones(2), persistent=False)

    def forward(self, input, scale=1):
        return self.second(self.first(input)) * scale


class Remembering(nn.Module):
    note = None

    def get_extra_state(self):
        return self.note

    def set_extra_state(self, state):
        self.note = state


def test_members_are_registered_and_listed_once():
    model = Tied()
    assert [name for name, _ in model.named_parameters()] == ["first.weight", "first.bias"]
    assert list(model.state_dict()) == ["count", "first.weight", "first.bias", "second.weight"]
    assert [name for name, _ in model.named_buffers()] == ["count", "cache"]
    assert model.get_parameter("second.weight") is model.first.weight
    model.set_submodule("second", nn.Identity(), strict=True)
    assert isinstance(model.get_submodule("second"), nn.Identity)


def test_writes_to_the_tables_are_seen():
    layer = nn.Linear(2, 2)
    layer._parameters["weight"] = replacement = rl.ones(2, 2)
    assert layer.weight is replacement
    del layer._parameters["weight"]
    assert not hasattr(layer, "weight") and not hasattr(nn.Linear, "weight")
    layer.register_buffer("weight", replacement)
    assert layer.weight is replacement


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda model: setattr(model.first, "weight", rl.ones(2, 2)), TypeError),
        (lambda model: setattr(model, "first", 3), TypeError),
        (lambda model: setattr(model, "cache", 3), TypeError),
        (lambda model: model.register_buffer("a.b", None), KeyError),
        (lambda model: model.add_module("forward", None), KeyError),
        (lambda model: model.get_submodule("first.weight"), AttributeError),
        (lambda model: model.set_submodule("third", nn.Identity(), strict=True), AttributeError),
        (lambda model: model.to(rl.int32), TypeError),
        (lambda model: model.train("yes"), ValueError),
        (lambda model: nn.utils.weight_norm(model, "absent"), AttributeError),
    ],
)
def test_bad_input_changes_nothing(action, error):
    model = Tied()
    before = model.state_dict(keep_vars=True)
    with pytest.raises(error):
        action(model)
    assert list(map(id, model.state_dict(keep_vars=True).values())) == list(map(id, before.values()))


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.double(),
        lambda model: model.to("meta").to_empty(device="cpu"),
    ],
)
def test_tied_weights_stay_one_parameter(change):
    model = change(Tied())
    assert model.first.weight is model.second.weight
    assert type(model.first.weight) is nn.Parameter and model.first.weight.requires_grad
    assert model.count.dtype is rl.int64


def test_a_cast_keeps_parameters_and_a_move_to_meta_spares_them():
    layer = nn.Linear(2, 2)
    weight = layer.weight
    layer(rl.ones(2)).sum().backward()
    assert layer.double().weight is weight and weight.grad.dtype is rl.float64
    assert layer.to("meta").weight.is_meta and not weight.is_meta


def test_loading_reports_every_problem():
    model = Tied()
    state = {**model.state_dict(), "first.bias": rl.ones(3), "first.other": rl.ones(1), "cache": rl.ones(2)}
    del state["count"]
    with pytest.raises(RuntimeError, match=r'(?s)Missing.*"count".*Unexpected.*"cache", "first.other".*size mismatch'):
        model.load_state_dict(state)
    del state["first.bias"]
    assert model.load_state_dict(state, strict=False) == (["count", "first.bias"], ["cache", "first.other"])


def test_loading_copies_or_adopts():
    source, copied, adopting = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2, device="meta").requires_grad_(False)
    copied.load_state_dict(source.state_dict())
    adopting.load_state_dict(source.state_dict(), assign=True)
    assert copied.weight.tolist() == source.weight.tolist() and copied.weight.data_ptr() != source.weight.data_ptr()
    assert adopting.weight.data_ptr() == source.weight.data_ptr() and not adopting.weight.requires_grad


def test_extra_state_and_state_dict_hooks():
    source, target = nn.Sequential(Remembering()), nn.Sequential(Remembering())
    source.register_state_dict_pre_hook(lambda module, *_: setattr(module[0], "note", "hello"))
    source.register_state_dict_post_hook(lambda module, state, *_: state.update(spare=1, other=2))
    target.register_load_state_dict_pre_hook(lambda module, state, *_: state.pop("spare"))
    target.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.remove("other"))
    target.load_state_dict(source.state_dict())
    assert target[0].note == "hello"


def test_forward_hooks_replace_values_and_remove_themselves():
    model, input = Tied(), rl.ones(2)

    def once(module, args, kwargs):
        handle.remove()
        return args, {"scale": 0}

    handle = model.register_forward_pre_hook(once, with_kwargs=True)
    with model.register_forward_hook(lambda module, args, kwargs, result: (result + 1, kwargs), with_kwargs=True):
        result, kwargs = model(input)
    assert (result.tolist(), kwargs) == ([1, 1], {"scale": 0})
    assert model(input).tolist() == model.forward(input).tolist()


def test_only_hooks_that_are_always_called_follow_an_error():
    layer, seen = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda *_: seen.append("usual"))
    layer.register_forward_hook(lambda module, args, result: seen.append(result), always_call=True)
    with pytest.raises(RuntimeError):
        layer(rl.ones(3))
    assert seen == [None]


def test_backward_hooks_replace_gradients():
    layer, input = nn.Identity(), rl.ones(2, requires_grad=True)
    layer.register_full_backward_pre_hook(lambda module, grad_output: (grad_output[0] * 2,))
    layer.register_full_backward_hook(lambda module, grad_input, grad_output: (grad_input[0] + grad_output[0],))
    layer(input).sum().backward()
    assert input.grad.tolist() == [4, 4]


@pytest.mark.parametrize("container", [lambda modules: nn.Sequential(*modules), nn.ModuleList])
def test_sequences_of_modules_act_like_lists(container):
    modules = [nn.Identity() for _ in range(5)]
    held, expected = container(modules[:3]), modules[:3]
    for each in (held, expected):
        each.insert(-1, modules[3])
        each.pop(0)
        each += [modules[4]]
        each[1] = modules[0]
        del each[2:3]
    assert list(held) == expected and list(held[1:]) == expected[1:] and list(held._modules) == ["0", "1", "2"]
    with pytest.raises(IndexError):
        held[3]


def test_appending_to_a_slice_replaces_nothing():
    assert len(nn.Sequential(nn.Identity(), nn.Identity())[1:].append(nn.Identity())) == 2


def test_a_lazy_layer_takes_its_shape_from_input_or_state():
    layer = nn.LazyLinear(3).double()
    weight, untouched = layer.weight, copy.deepcopy(layer)
    with pytest.raises(ValueError, match="uninitialized"):
        weight * 2
    result = layer(rl.ones(4, dtype=rl.float64))
    assert type(layer) is nn.Linear and layer.weight is weight and weight.shape == (3, 4)
    assert untouched.has_uninitialized_params()
    untouched.load_state_dict(layer.state_dict())
    assert untouched(rl.ones(4, dtype=rl.float64)).tolist() == result.tolist() and untouched.in_features == 4


def test_clipping():
    parameters = [nn.Parameter(rl.zeros(1)) for _ in range(3)]
    parameters[0].grad, parameters[1].grad = rl.tensor([3.0]), rl.tensor([-4.0])
    assert nn.utils.clip_grad_norm_(parameters, 10).item() == 5 == nn.utils.clip_grad_norm_(parameters, 1).item()
    nn.utils.clip_grad_value_(parameters, 0.7)
    assert [each.grad.item() for each in parameters[:2]] == pytest.approx([0.6, -0.7])
    parameters[0].grad.fill_(float("nan"))
    with pytest.raises(RuntimeError, match="non-finite"):
        nn.utils.clip_grad_norm_(parameters, 1, error_if_nonfinite=True)


def test_a_parametrization_is_cached_copied_and_removed():
    layer = nn.Linear(2, 2)
    weight, expected = layer.weight, layer.weight.tanh().tolist()
    parametrize.register_parametrization(layer, "weight", nn.Tanh())
    with parametrize.cached():
        assert layer.weight is layer.weight
    copied = copy.deepcopy(layer)
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is weight
    assert weight.tolist() == copied.weight.tolist() == expected


def test_the_two_weight_norms_share_state_dicts():
    older, newer = nn.utils.weight_norm(nn.Linear(3, 2)), nn.utils.parametrizations.weight_norm(nn.Linear(3, 2))
    newer.load_state_dict(older.state_dict())
    assert newer.weight.tolist() == older.weight.tolist()


def test_pruning_removes_the_smallest():
    layer = nn.Linear(4, 1)
    nn.utils.vector_to_parameters(rl.tensor([3.0, -1.0, -4.0, 2.0, 9.0]), layer.parameters())
    assert prune.is_pruned(prune.l1_unstructured(layer, "weight", 0.5))
    assert nn.utils.parameters_to_vector(prune.remove(layer, "weight").parameters()).tolist() == [9, 3, 0, -4, 0]


def test_functional_call_follows_ties_and_restores():
    model = Tied()
    weight, given = model.first.weight, {"first.weight": rl.eye(2) * 3, "first.bias": rl.zeros(2)}
    assert functional_call(model, given, rl.ones(2), {"scale": 2}).tolist() == [18, 18]
    with pytest.raises(RuntimeError):
        functional_call(model, given, rl.ones(3))
    assert model.first.weight is model.second.weight is weight


def test_convolution_gradients_as_functions():
    layer, input = nn.Conv1d(2, 3, 2, stride=2), rl.randn(1, 2, 7, requires_grad=True)
    weights = rl.randn(1, 3, 3)
    layer(input).backward(weights)
    with rl.no_grad():
        np.testing.assert_allclose(nn.grad.conv1d_input(input.shape, layer.weight, weights, 2), input.grad)
        np.testing.assert_allclose(nn.grad.conv1d_weight(input, layer.weight.shape, weights, 2), layer.weight.grad)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (4, float("inf"))])
@pytest.mark.filterwarnings("ignore:trunc_normal_")
def test_truncated_normal(low, high):
    from scipy import stats

    rl.manual_seed(0)
    values = nn.init.trunc_normal_(rl.empty(2000), a=low, b=high).numpy()
    assert stats.kstest(values, stats.truncnorm(low, high).cdf).pvalue > 0.001

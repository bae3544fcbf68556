"""What is built on the operators follows its tensors to a GPU while the default device is the CPU."""

import copy

import pytest

import rushlight as rl
from rushlight import distributions as D
from rushlight import func, optim
from rushlight.testing import assert_close

OPTIMIZERS = "SGD Adam AdamW Adamax NAdam RAdam RMSprop Rprop Adagrad Adadelta ASGD Adafactor Muon"


def trained(name, device):
    weight = rl.linspace(-1, 2, 12).view(3, 4).to(device).requires_grad_()
    optimizer = getattr(optim, name)([weight], lr=0.1)
    for _ in range(2):
        weight.grad = weight.detach().square() - 1
        optimizer.step()
    return weight, optimizer


@pytest.mark.parametrize("name", OPTIMIZERS.split())
def test_a_step_agrees_with_the_cpus_and_never_waits(name, request, monkeypatch):
    (weight, optimizer), (expected, _) = trained(name, "cuda"), trained(name, "cpu")
    assert_close(weight.cpu(), expected, rtol=0, atol=2e-3 if name == "Muon" else 1e-5)  # Muon works in bfloat16
    if request.config.getoption("--gpu") != "emulated":
        return
    loaded = copy.deepcopy(optimizer.state_dict())
    for state in loaded["state"].values():  # as `map_location` leaves it
        state.update({key: value.cuda() for key, value in state.items()})
    optimizer.load_state_dict(loaded)
    with monkeypatch.context() as patch:
        patch.setattr("emulated_gpus.Queue.wait", lambda queue: pytest.fail("the step waited for the GPU"))
        rl.nn.utils.clip_grad_norm_(weight, 1)
        optimizer.step()


def test_a_graph_captures_only_a_step_that_counts_nothing_on_the_host():
    (weight, plain), (_, counting), graph = trained("SGD", "cuda"), trained("Adam", "cuda"), rl.cuda.CUDAGraph()
    with rl.cuda.graph(graph):
        plain.step()
        with pytest.raises(RuntimeError, match="CUDA graph"):
            counting.step()
    expected = weight - 0.1 * weight.grad
    graph.replay()
    assert_close(weight, expected)


def test_gradients_on_several_devices_are_clipped_together():
    weights = [rl.zeros(2, device=device) for device in ("cuda", "cpu", rl.cuda.device_count() - 1, "cuda")]
    for each in weights:
        each.grad = rl.tensor([3.0, 4], device=each.device)
    assert rl.nn.utils.clip_grad_norm_(weights, 2).item() == pytest.approx(10)
    assert [each.grad.tolist() for each in weights] == [pytest.approx([0.6, 0.8])] * 4


@pytest.mark.parametrize("pin_memory", [False, True])
def test_saved_tensors_wait_on_the_host(pin_memory):
    x = rl.arange(1024.0, device="cuda", requires_grad=True)
    before = rl.cuda.memory_allocated()
    with rl.autograd.graph.save_on_cpu(pin_memory):
        loss = (x + 1).square().sum()
    assert rl.cuda.memory_allocated() - before < x.nbytes
    assert_close(rl.autograd.grad(loss, x)[0], 2 * (x + 1))


def test_derivatives():
    x = rl.tensor([0.5, -1, 2], dtype=rl.float64, device="cuda", requires_grad=True)
    for fast_mode in (False, True):
        assert rl.autograd.gradcheck(rl.exp, x, fast_mode=fast_mode)
        assert rl.autograd.gradgradcheck(rl.exp, x, fast_mode=fast_mode)
    for jacobian in (func.jacrev(rl.exp), func.jacfwd(rl.exp), lambda x: rl.autograd.functional.jacobian(rl.exp, x)):
        assert_close(jacobian(x), x.exp().diag())


ONE_PARAMETER = "Bernoulli ContinuousBernoulli Geometric Poisson Exponential Chi2 StudentT HalfNormal HalfCauchy"
TWO_PARAMETERS = "Normal Cauchy Laplace Gumbel Uniform Gamma InverseGamma Beta Kumaraswamy FisherSnedecor LogNormal"
DISTRIBUTIONS = {
    **{name: getattr(D, name) for name in [*ONE_PARAMETER.split(), "Categorical", "OneHotCategorical", "Dirichlet"]},
    **{
        name: lambda x, name=name: getattr(D, name)(x, 3)
        for name in [*TWO_PARAMETERS.split(), "Pareto", "Weibull", "VonMises", "LogisticNormal"]
    },
    **{
        name: lambda x, name=name: getattr(D, name)(3, x)
        for name in ["Binomial", "NegativeBinomial", "Multinomial", "RelaxedBernoulli", "RelaxedOneHotCategorical"]
    },
    "GeneralizedPareto": lambda x: D.GeneralizedPareto(0, 1, x),
    "MultivariateNormal": lambda x: D.MultivariateNormal(x, precision_matrix=x.diag()),
    "LowRankMultivariateNormal": lambda x: D.LowRankMultivariateNormal(x, x[:, None], x),
    "Wishart": lambda x: D.Wishart(5, x.diag()),
    "LKJCholesky": lambda x: D.LKJCholesky(3, x),
    "MixtureSameFamily": lambda x: D.MixtureSameFamily(D.Categorical(x), D.Normal(x, 1)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distributions_keep_to_their_parameters_device(name):
    x, host = rl.tensor([0.25, 0.5], dtype=rl.float64), rl.get_rng_state()
    found, expected = DISTRIBUTIONS[name](x.cuda()), DISTRIBUTIONS[name](x)
    sample = found.sample((3,))
    assert sample.is_cuda and rl.get_rng_state().equal(host)
    assert_close(found.log_prob(sample), expected.log_prob(sample.cpu()).cuda())
    for question in (
        lambda each: each.mean,
        lambda each: each.variance,
        lambda each: each.mode,
        lambda each: each.entropy(),
        lambda each: each.enumerate_support(),
        lambda each: D.kl_divergence(each, each),
    ):
        try:
            answer = question(expected)
        except NotImplementedError:
            continue
        assert_close(question(found), answer.cuda(), equal_nan=True)

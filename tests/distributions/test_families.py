"""Distributions against SciPy's, and divergences against averages over samples."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import rushlight as rl
from rushlight import distributions as D

COUNT = 10_000
COVARIANCE = [[2, 0.5], [0.5, 1]]


@pytest.fixture(autouse=True)
def seeded_in_float64():
    rl.manual_seed(3)
    rl.set_default_dtype(rl.float64)
    yield
    rl.set_default_dtype(rl.float32)


SCALARS = [
    ("Normal", (1, 2), stats.norm(1, 2)),
    ("Cauchy", (1, 2), stats.cauchy(1, 2)),
    ("Laplace", (1, 2), stats.laplace(1, 2)),
    ("Gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("StudentT", (5, 1, 2), stats.t(5, 1, 2)),
    ("Uniform", (1, 4), stats.uniform(1, 3)),
    ("Exponential", (4,), stats.expon(0, 0.25)),
    ("Gamma", (0.7, 4), stats.gamma(0.7, 0, 0.25)),
    ("Chi2", (3,), stats.chi2(3)),
    ("InverseGamma", (3, 2), stats.invgamma(3, 0, 2)),
    ("Beta", (2, 0.6), stats.beta(2, 0.6)),
    ("Kumaraswamy", (1, 3), stats.beta(1, 3)),
    ("FisherSnedecor", (3, 7), stats.f(3, 7)),
    ("LogNormal", (0, 0.5), stats.lognorm(0.5)),
    ("HalfNormal", (2,), stats.halfnorm(0, 2)),
    ("HalfCauchy", (2,), stats.halfcauchy(0, 2)),
    ("Pareto", (2, 3), stats.pareto(3, 0, 2)),
    ("Weibull", (2, 1.5), stats.weibull_min(1.5, 0, 2)),
    *[("GeneralizedPareto", (1, 2, shape), stats.genpareto(shape, 1, 2)) for shape in (-0.3, 0, 0.3)],
    *[("ContinuousBernoulli", (None, -rate), stats.truncexpon(rate, 0, 1 / rate)) for rate in (0.003, 0.2, 3)],
    *[("VonMises", (0, concentration), stats.vonmises(concentration)) for concentration in (1e-9, 2, 1e7)],
    ("Bernoulli", (0.3,), stats.bernoulli(0.3)),
    ("Binomial", (40, 0.3), stats.binom(40, 0.3)),
    ("Geometric", (0.3,), stats.geom(0.3, -1)),
    ("NegativeBinomial", (3, 0.6), stats.nbinom(3, 0.4)),
    ("Poisson", (14,), stats.poisson(14)),
]


@pytest.mark.parametrize(("name", "parameters", "reference"), SCALARS, ids=[each[0] for each in SCALARS])
def test_scalar(name, parameters, reference):
    distribution = pickle.loads(pickle.dumps(getattr(D, name)(*parameters)))
    sample = distribution.expand((2,)).sample((COUNT // 2,)).flatten()
    drawn, discrete = sample.numpy(), distribution.support.is_discrete
    spread = reference.cdf(drawn) - (np.random.default_rng(0).random(COUNT) * reference.pmf(drawn) if discrete else 0)
    assert stats.kstest(spread, "uniform").pvalue > 1e-3
    expected = reference.logpmf(drawn) if discrete else reference.logpdf(drawn)
    np.testing.assert_allclose(distribution.log_prob(sample).numpy(), expected, rtol=1e-7, atol=1e-8)
    if name == "VonMises":  # whose moments are circular
        return
    moments = [distribution.mean.item(), distribution.variance.item()]
    np.testing.assert_allclose(moments, (np.nan, np.inf) if name == "Cauchy" else reference.stats(), rtol=1e-5)
    if name not in ("FisherSnedecor", "NegativeBinomial", "Poisson"):
        assert distribution.entropy().item() == pytest.approx(reference.entropy(), abs=1e-8)
    if not discrete and name not in ("StudentT", "Beta", "FisherSnedecor"):
        np.testing.assert_allclose(distribution.cdf(sample).numpy(), spread, atol=1e-9)
        if "Gamma" not in name and name != "Chi2":
            np.testing.assert_allclose(distribution.icdf(rl.from_numpy(spread)).numpy(), drawn, rtol=1e-6, atol=1e-8)


def low_rank():
    return D.LowRankMultivariateNormal(rl.ones(2), rl.tensor([[1], [0.5]]), rl.tensor([1, 0.75]))


VECTORS = [
    (lambda: D.MultivariateNormal(rl.ones(2), rl.tensor(COVARIANCE)), stats.multivariate_normal([1, 1], COVARIANCE)),
    (low_rank, stats.multivariate_normal([1, 1], COVARIANCE)),
    (lambda: D.Dirichlet(rl.tensor([1, 2.5, 4])), stats.dirichlet([1, 2.5, 4])),
    (lambda: D.Multinomial(9, rl.tensor([2.0, 3, 5])), stats.multinomial(9, [0.2, 0.3, 0.5])),
    (lambda: D.Wishart(4.5, rl.tensor(COVARIANCE)), stats.wishart(4.5, COVARIANCE)),
]


def assert_mean(sample, expected):
    assert ((sample.mean(0) - expected).abs() <= 4.5 * sample.std(0) / len(sample) ** 0.5).all()


@pytest.mark.parametrize(("make", "reference"), VECTORS)
def test_vector(make, reference):
    distribution = make()
    sample = distribution.sample((COUNT,))
    assert_mean(sample, distribution.mean)
    assert_mean((sample - distribution.mean).square(), distribution.variance)
    log_density = reference.logpmf if distribution.support.is_discrete else reference.logpdf
    expected = [log_density(each) for each in sample[:9].numpy()]
    np.testing.assert_allclose(distribution.log_prob(sample[:9]).numpy(), expected)
    assert distribution.entropy().item() == pytest.approx(reference.entropy())


def test_every_lkj_correlation_is_beta_distributed():
    factors = D.LKJCholesky(4, 1.5).sample((COUNT,))
    assert D.constraints.corr_cholesky.check(factors).all()
    for correlations in D.utils.tril_matrix_to_vec(factors @ factors.mT, -1).numpy().T:
        assert stats.kstest(correlations, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3


def test_members_of_a_mixtures_batch_choose_independently():
    components = D.Normal(rl.tensor([[-9.0, 9], [-9, 9]]), 1)
    signs = D.MixtureSameFamily(D.Categorical(rl.ones(2)), components).sample((COUNT,)).sign()
    assert_mean(signs[:, 0] * signs[:, 1], 0)


def test_divergences_are_means_of_log_ratios():
    scalars = [getattr(D, name)(*(value + 1 for value in given)) for name, given, _ in SCALARS[:18]]
    scalars += [D.Uniform(0.2, 0.7), D.Uniform(-1, 2), D.Uniform(3.5, 5), D.ContinuousBernoulli(0.2), D.Normal(0, 1)]
    pairs = [(p, q) for p in scalars for q in scalars if p is not q and (type(p), type(q)) in D.kl._KL_REGISTRY]
    full = D.MultivariateNormal(rl.zeros(2), precision_matrix=rl.tensor(COVARIANCE))
    pairs += [(full, low_rank()), (low_rank(), full), (D.Wishart(4, rl.eye(2)), D.Wishart(6, rl.tensor(COVARIANCE)))]
    pairs += [(D.Geometric(0.3), D.Geometric(0.6)), (D.Binomial(9, 0.3), D.Binomial(9, 0.6))]
    for p, q in pairs:
        sample, divergence = p.sample((COUNT,)), D.kl_divergence(p, q)
        if divergence.isfinite():
            ratios = p.log_prob(sample) - q.log_prob(sample)
            assert abs(ratios.mean() - divergence) <= 5 * ratios.std() / COUNT**0.5 + 1e-9, (p, q)
        else:
            assert divergence == math.inf
            reached = rl.cat([sample, rl.tensor([-1e9, 1e-9, 1e9])])  # samples seldom reach the tails
            assert (p.support.check(reached) & ~q.support.check(reached)).any(), (p, q)


def test_masked_categories_leave_entropy_and_divergence_differentiable():
    logits = rl.tensor([0.0, -math.inf, 1], requires_grad=True)
    masked = D.Categorical(logits=logits)
    assert masked.entropy().item() == pytest.approx(stats.entropy([1, math.e]))
    (masked.entropy() + D.kl_divergence(masked, D.Categorical(rl.ones(3))) * 2).backward()
    assert logits.grad.isfinite().all() and logits.grad[0] < 0
    assert D.kl_divergence(D.Categorical(rl.ones(3)), masked) == math.inf


@pytest.mark.parametrize("constraint", ["positive", "unit_interval", "simplex", "corr_cholesky"])
def test_bijections_land_in_their_set_and_come_back(constraint):
    constraint, free = getattr(D.constraints, constraint), rl.randn(5, 6)
    transform = D.biject_to(constraint)
    assert constraint.check(transform(free)).all()
    np.testing.assert_allclose(transform.inv(transform(free)).numpy(), free.numpy(), atol=1e-9)


def test_a_cached_transform_undoes_a_saturated_value():
    transform, large = D.TanhTransform().with_cache(), rl.tensor([40.0])
    assert transform.inv(transform(large)) is large


def test_a_registered_divergence_serves_subclasses():
    class Narrow(D.Normal):
        pass

    assert D.kl_divergence(Narrow(0, 1), D.Normal(2, 1)) == 2
    D.register_kl(Narrow, D.Normal)(lambda p, q: "mine")
    assert D.kl_divergence(Narrow(0, 1), Narrow(2, 1)) == "mine"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: D.Normal(0, -1), "parameter scale"),
        (lambda: D.LogNormal(math.nan, 1), "parameter loc"),
        (lambda: D.Uniform(1, 1), "parameter low"),
        (lambda: D.Bernoulli(), "Exactly one"),
        (lambda: D.Geometric(0.0), "positive"),
        (lambda: D.Multinomial(2, rl.tensor([-1.0, 2])), "Simplex"),
        (lambda: D.MultivariateNormal(rl.zeros(2), rl.ones(2, 2)), "PositiveDefinite"),
        (lambda: D.Poisson(1).log_prob(rl.tensor(0.5)), "support"),
        (lambda: D.Normal(rl.zeros(3), 1).log_prob(rl.zeros(2)), "broadcastable"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("diagonal", [-2, -1, 0, 1, 3])
def test_triangles_round_trip(diagonal):
    matrix = rl.rand(2, 4, 4).tril(diagonal)
    assert D.utils.vec_to_tril_matrix(D.utils.tril_matrix_to_vec(matrix, diagonal), diagonal).equal(matrix)

"""Every distribution, transform and divergence gives PyTorch's values and gradients."""

import numpy as np
import pytest
import torch

import rushlight as rl

REAL, POSITIVE, LARGE, CHANCE = (-1, 1), (0.5, 3), (4.5, 8), (0.1, 0.9)


def factor(new):
    return new(POSITIVE, 2, 3, 3).tril()


def covariance(new):
    root = factor(new)
    return root @ root.mT


def counts(new):
    return new(REAL).new_full((3,), 25)


# Each takes the package, and a function that makes a parameter within a range.
MAKERS = {
    **{
        name: lambda d, new, name=name, ranges=ranges: getattr(d, name)(*map(new, ranges))
        for names, ranges in [
            ("Normal Cauchy Laplace Gumbel LogNormal LogisticNormal VonMises", (REAL, POSITIVE)),
            ("Gamma Beta Kumaraswamy Weibull Pareto InverseGamma", (POSITIVE, POSITIVE)),
            ("Exponential Chi2 Poisson HalfNormal HalfCauchy Dirichlet", (POSITIVE,)),
            ("Bernoulli Geometric ContinuousBernoulli Categorical OneHotCategorical", (CHANCE,)),
            ("OneHotCategoricalStraightThrough", (CHANCE,)),
            ("FisherSnedecor", (LARGE, LARGE)),
            ("StudentT", (POSITIVE, REAL, POSITIVE)),
            ("Uniform", ((-0.1, 0.4), (0.6, 1.1))),
            ("GeneralizedPareto", (REAL, POSITIVE, (-0.5, 0.7))),
            ("NegativeBinomial", (POSITIVE, CHANCE)),
        ]
        for name in names.split()
    },
    "Bernoulli of logits": lambda d, new: d.Bernoulli(logits=new(REAL)),
    "Categorical of logits": lambda d, new: d.Categorical(logits=new(REAL)),
    "Binomial": lambda d, new: d.Binomial(counts(new), new(CHANCE)),
    "Multinomial": lambda d, new: d.Multinomial(6, logits=new(REAL)),
    "RelaxedBernoulli": lambda d, new: d.RelaxedBernoulli(new(POSITIVE, 1)[0], new(CHANCE)),
    "RelaxedOneHotCategorical": lambda d, new: d.RelaxedOneHotCategorical(new(POSITIVE, 1)[0], new(CHANCE)),
    "MultivariateNormal": lambda d, new: d.MultivariateNormal(new(REAL, 3), covariance(new)),
    "normal of precision": lambda d, new: d.MultivariateNormal(new(REAL, 5, 1, 3), None, covariance(new)),
    "normal of factor": lambda d, new: d.MultivariateNormal(new(REAL), scale_tril=factor(new)[0]),
    "LowRankMultivariateNormal": lambda d, new: d.LowRankMultivariateNormal(new(REAL), new(REAL, 3, 2), new(POSITIVE)),
    "Wishart": lambda d, new: d.Wishart(new(LARGE, 2), covariance(new)),
    "LKJCholesky": lambda d, new: d.LKJCholesky(4, new(POSITIVE)),
    "Independent": lambda d, new: d.Independent(MAKERS["Normal"](d, new), 1),
    "MixtureSameFamily": lambda d, new: d.MixtureSameFamily(d.Categorical(new(CHANCE)), MAKERS["Normal"](d, new)),
    "TransformedDistribution": lambda d, new: d.TransformedDistribution(
        MAKERS["Normal"](d, new), [d.TanhTransform(1), d.AffineTransform(1, -2, event_dim=1)]
    ),
}
PLAIN_TRANSFORMS = "Abs Exp Sigmoid Softplus Tanh Softmax StickBreaking CorrCholesky LowerCholesky PositiveDefinite"
TRANSFORMS = {
    **{name: lambda d, new, name=name: getattr(d, f"{name}Transform")() for name in PLAIN_TRANSFORMS.split()},
    "Power": lambda d, new: d.ComposeTransform([d.ExpTransform(), d.PowerTransform(new(POSITIVE, 3))]),
    "Affine": lambda d, new: d.AffineTransform(new(REAL, 3), new(REAL, 3), 1).inv,
    "Reshape": lambda d, new: d.ReshapeTransform((3, 3), (9,)),
    "Independent": lambda d, new: d.IndependentTransform(d.ExpTransform(), 2),
    "Cat": lambda d, new: d.CatTransform([d.ExpTransform(), d.TanhTransform()], -1, [1, 2]),
    "Stack": lambda d, new: d.StackTransform([d.ExpTransform(), d.TanhTransform()], 0),
    "Cumulative": lambda d, new: d.CumulativeDistributionTransform(d.Normal(new(REAL, 3), 1)),
    "interval": lambda d, new: d.biject_to(d.constraints.interval(-2, 5)),
    "below": lambda d, new: d.transform_to(d.constraints.independent(d.constraints.less_than(2), 1)),
}
OWN_STREAM = {"VonMises", "LKJCholesky", "Wishart"}
# PyTorch approximates the Bessel functions of the first, and the derivatives of the others' samples.
APPROXIMATED = {"VonMises": 1e-5}
IMPLICIT = {"Gamma", "Beta", "Chi2", "Dirichlet", "InverseGamma", "FisherSnedecor", "StudentT"}


@pytest.fixture(autouse=True)
def float64_constants():
    """Some of PyTorch's distributions make constants of the default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def observe(library, compute):
    """A result and its gradients, or None where the library does not define it."""
    random, leaves = np.random.default_rng(0), []

    def new(bounds, *shape):
        leaves.append(library.from_numpy(random.uniform(*bounds, shape or (2, 3))).requires_grad_())
        return leaves[-1]

    library.manual_seed(0)
    try:
        result = compute(library, new)
        found = [result]
        if result.requires_grad and result.isfinite().all():
            weights = library.from_numpy(np.array(random.uniform(0.5, 1, tuple(result.shape))))
            found += library.autograd.grad((result * weights).sum(), leaves, materialize_grads=True)
    except NotImplementedError:
        return None
    return [each.detach().numpy() for each in found]


def compare(label, compute, tolerance=1e-7):
    ours, theirs = observe(rl, compute), observe(torch, compute)
    if theirs is not None:
        assert ours is not None, label
        for number, (mine, expected) in enumerate(zip(ours, theirs, strict=True)):
            assert mine.shape == expected.shape, label
            np.testing.assert_allclose(mine, expected, rtol=tolerance, atol=tolerance, err_msg=f"{label} {number}")


@pytest.mark.parametrize("name", MAKERS)
def test_distribution(name):
    drawn = observe(torch, lambda t, new: MAKERS[name](t.distributions, new).sample((4,)))[0]
    questions = {
        "mean": lambda t, d: d.mean,
        "variance": lambda t, d: d.variance,
        "entropy": lambda t, d: d.entropy(),
        "log_prob": lambda t, d: d.log_prob(t.from_numpy(drawn)),
        "expand": lambda t, d: d.expand((4, *d.batch_shape)).log_prob(t.from_numpy(drawn[0])),
        "cdf": lambda t, d: d.cdf(t.from_numpy(drawn)),
        "icdf": lambda t, d: d.icdf(t.tensor([0.1, 0.45, 0.8], dtype=t.float64)),
        "enumerate_support": lambda t, d: d.enumerate_support(),
        "own samples are valid": lambda t, d: d.support.check(d.sample((4,))),
    }
    if name != "Kumaraswamy":  # PyTorch's is not where the density peaks
        questions["mode"] = lambda t, d: d.mode.detach()
    if name not in OWN_STREAM:
        questions.update(sample=lambda t, d: d.sample((4,)), rsample=lambda t, d: d.rsample((4,)))
    for label, ask in questions.items():
        tolerance = 2e-3 if label == "rsample" and name in IMPLICIT else APPROXIMATED.get(name, 1e-7)
        compare(label, lambda t, new, ask=ask: ask(t, MAKERS[name](t.distributions, new)), tolerance)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name):
    for label, ask in {
        "forward": lambda f, x: f(x),
        "inverse": lambda f, x: f.inv(f(x)),
        "jacobian": lambda f, x: f.log_abs_det_jacobian(x, f(x)),
        "shape": lambda f, x: x.new_zeros(f.forward_shape(x.shape)),
        "dims": lambda f, x: x.new_tensor([f.domain.event_dim, f.codomain.event_dim, f.bijective]),
    }.items():
        compare(label, lambda t, new, ask=ask: ask(TRANSFORMS[name](t.distributions, new), new(REAL, 2, 3, 3)))


PAIRS = [(p.__name__, q.__name__) for p, q in torch.distributions.kl._KL_REGISTRY if p.__name__ in MAKERS]


@pytest.mark.parametrize(("p", "q"), [*PAIRS, ("LogNormal", "LogNormal")])
def test_divergence(p, q):
    def compute(t, new):
        return t.distributions.kl_divergence(MAKERS[p](t.distributions, new), MAKERS[q](t.distributions, new))

    compare("divergence", compute)


def test_names():
    for module in ("", "constraints", "transforms"):
        ours, theirs = (getattr(each.distributions, module, each.distributions) for each in (rl, torch))
        assert set(theirs.__all__) <= set(ours.__all__)

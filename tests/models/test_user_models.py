"""Plain JAX functions go through the kernel and give their own float64 values."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax import lax
from jax.scipy import special, stats

import tiltjax as tj
from tests.models.mocks import all_but_tilts, mock, with_tilt
from tests.models.points import corner_points, prior_points, stacked
from tiltjax.models import flat, spline, taper

NORMAL = {"mean": (-1, 3), "width": (0.1, 2)}
SHAPES = {"left": (1, 6), "right": (1, 6)}
HEIGHTS = dict.fromkeys(("low", "middle", "high"), (0.1, 2))
MASSES = {"mmin": (2, 4), "delta_m": (1, 5)}
SLOPE = {"slope": (-0.9, 0.9)}
KNOTS = jnp.array([-1.0, 0.0, 1.0])  # float32, as a script without x64 makes it


def scipy_truncnorm(cos_tilt_1, mean, width):
    return stats.truncnorm.pdf(cos_tilt_1, (-1 - mean) / width, (1 - mean) / width, mean, width)


def scipy_beta(cos_tilt_1, left, right):
    return stats.beta.pdf(cos_tilt_1, left, right, loc=-1, scale=2)


def plain_normal(cos_tilt_1, mean, width):
    area = special.ndtr((1 - mean) / width) - special.ndtr((-1 - mean) / width)
    return jnp.exp(-0.5 * ((cos_tilt_1 - mean) / width) ** 2) / (width * jnp.sqrt(2 * jnp.pi)) / area


def plain_normal_by_q(cos_tilt_1, mass_ratio, mean, width):
    return plain_normal(cos_tilt_1, mean * mass_ratio, width)


def log_ndtr_by_q(cos_tilt_1, mass_ratio, mean, width):
    centre = mean * mass_ratio
    top, bottom = special.log_ndtr((1 - centre) / width), special.log_ndtr((-1 - centre) / width)
    return jnp.exp(stats.norm.logpdf(cos_tilt_1, centre, width) - top - jnp.log1p(-jnp.exp(bottom - top)))


def special_functions_by_q(cos_tilt_1, mass_ratio, left, right):
    x, left = (1 + cos_tilt_1) / 2, left + mass_ratio
    log_norm = special.gammaln(left + right) - special.gammaln(left) - special.gammaln(right)
    return jnp.exp(special.xlogy(left - 1, x) + special.xlog1py(right - 1, -x) + log_norm) / 2


def bessel(cos_tilt_1, width):
    return jnp.exp((jnp.cos(jnp.pi * (cos_tilt_1 - 1)) - 1) / width) / (2 * special.i0e(1 / width))


def cond(cos_tilt_1, slope):
    size = lax.cond(slope > 0, lambda: slope, lambda: slope**2)
    return lax.cond(cos_tilt_1 > 0, lambda c: 1 + size * c**2, lambda c: 1 - size * c**2, cos_tilt_1) / 2


def interpolation(cos_tilt_1, low, middle, high):
    heights = jnp.stack([low, middle, high])
    return jnp.interp(cos_tilt_1, KNOTS, heights) / jnp.trapezoid(heights, KNOTS)


def moving_knot(cos_tilt_1, slope):
    return jnp.interp(cos_tilt_1, jnp.stack([-1.0, slope, 1.0]), jnp.array([0.25, 0.75, 0.25]))


def bins(cos_tilt_1, low, middle, high):
    shares = jax.nn.softmax(jnp.array([low, middle, high]))
    return shares[jnp.searchsorted(np.array([-1 / 3, 1 / 3]), cos_tilt_1)] * 1.5


def matrix_product(cos_tilt_1, low, middle, high):
    x, weights = (1 + cos_tilt_1[:, None]) / 2, jnp.stack([low, middle, high])
    basis = np.array([3, 6, 3]) * x ** np.arange(3) * (1 - x) ** np.arange(2, -1, -1)
    return basis @ weights / (2 * weights.sum())


def loop(cos_tilt_1, slope):
    return (1 + lax.fori_loop(0, 3, lambda _, value: slope * jnp.sin(value), cos_tilt_1)) / 2


def log_mixture(cos_tilt_1, left, right):
    rates = jnp.stack([left, -right])
    return jnp.exp(special.logsumexp(rates * cos_tilt_1 + jnp.log(rates / (4 * jnp.sinh(rates)))))


def numpyro_normal(cos_tilt_1, mean, width):
    return jnp.exp(dist.TruncatedNormal(mean, width, low=-1, high=1).log_prob(cos_tilt_1))


def declared_edge(cos_tilt_1, start):
    return tj.edge(cos_tilt_1 - start, 0.1) / (1 - start)


def own_masses(mass_1, mmin, delta_m):
    grid = jnp.linspace(mmin, 300, 4000)
    return taper(mass_1, mmin, delta_m) / mass_1 / jnp.trapezoid(taper(grid, mmin, delta_m) / grid, grid)


def overflowing_slopes(cos_tilt_1, slope):
    return jnp.where(cos_tilt_1 > 2, jnp.cosh(200 + slope * cos_tilt_1), 1 + slope * cos_tilt_1) / 2


def cancelling(cos_tilt_1, slope):
    return (1 + 1e7 * (jnp.exp(1e-7 * slope * cos_tilt_1) - 1)) / 2


def by_q(function, priors):
    return with_tilt(tj.model(function, priors, given="mass_ratio"))


def alone(function, priors):
    return with_tilt(tj.model(function, priors))


def with_spline(column):
    return (all_but_tilts() * flat("cos_tilt_1") * flat("cos_tilt_2")).replace(spline(column, knots=6))


QUICK = {
    "scipy_truncnorm": lambda: alone(scipy_truncnorm, NORMAL | {"width": (0.3, 2)}),
    "special_functions_by_q": lambda: by_q(special_functions_by_q, SHAPES),
    "cond": lambda: alone(cond, SLOPE),
    "interpolation": lambda: alone(interpolation, HEIGHTS),
    "matrix_product": lambda: alone(matrix_product, HEIGHTS),
}
MORE = {
    "scipy_beta": lambda: alone(scipy_beta, SHAPES),
    "plain_normal": lambda: alone(plain_normal, NORMAL),
    "log_ndtr_by_q": lambda: by_q(log_ndtr_by_q, NORMAL),
    "bessel": lambda: alone(bessel, {"width": (0.1, 2)}),
    "moving_knot": lambda: alone(moving_knot, SLOPE),
    "bins": lambda: alone(bins, HEIGHTS),
    "loop": lambda: alone(loop, SLOPE),
    "log_mixture": lambda: alone(log_mixture, SHAPES),
    "numpyro_normal": lambda: alone(numpyro_normal, NORMAL),
    "declared_edge": lambda: alone(declared_edge, {"start": (-1, 0)}),
    "mass_spline": lambda: with_spline("mass_1"),
    "own_masses": lambda: tj.preset("isotropic").replace(tj.model(own_masses, MASSES, support={"mass_1": (2, 300)})),
    "magnitude_spline": lambda: with_spline("a_1"),
}


def plain_log_likelihood(model, params):
    """The model's function on all samples at once, with no kernel."""
    tables = [*(event.columns for event in mock().events.values()), mock().injections.columns]
    sizes = [len(table["prior"]) for table in tables]
    joined = {name: np.concatenate([table[name] for table in tables], dtype=float) for name in tables[0]}
    owners = np.repeat(np.arange(len(sizes)), sizes)
    sums = jax.ops.segment_sum(model.density(joined, params) / joined["prior"], owners, len(sizes))
    log_means = jnp.log(sums / np.array([*sizes[:-1], mock().injections.total_generated]))
    return log_means[:-1].sum() - len(mock().events) * log_means[-1]


def assert_plain_values(likelihood):
    model = likelihood.model
    points = [*prior_points(model, 12), *corner_points(model, 8, margin=0.01)]
    with jax.enable_x64():
        plain = jax.jit(jax.value_and_grad(lambda params: plain_log_likelihood(model, params)))
        expected = [plain(point) for point in points]
    found = [jax.value_and_grad(likelihood)(point) for point in points]
    np.testing.assert_allclose([value for value, _ in found], [value for value, _ in expected], atol=5e-4, rtol=0)
    slopes, expected_slopes = (stacked([gradient for _, gradient in pairs]) for pairs in (found, expected))
    for name in model.parameters:
        np.testing.assert_allclose(slopes[name], expected_slopes[name], rtol=2e-3, atol=2e-3, err_msg=name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE)])
def test_values_and_gradients_are_the_plain_functions(name):
    likelihood = tj.Likelihood((QUICK | MORE)[name](), mock().events, mock().injections)
    assert_plain_values(likelihood)
    assert likelihood.precision == "float32"


@pytest.mark.parametrize(
    "build",
    [
        lambda: alone(cancelling, SLOPE),
        lambda: alone(overflowing_slopes, SLOPE),
        pytest.param(lambda: by_q(plain_normal_by_q, NORMAL), marks=pytest.mark.slow),
    ],
    ids=["values", "slopes", "tails"],
)
def test_a_model_that_float32_cannot_hold_runs_in_float64(build, caplog):
    likelihood = tj.Likelihood(build(), mock().events, mock().injections)
    assert likelihood.precision == "float64" and "in float64" in caplog.text
    assert_plain_values(likelihood)

import numpy as np
import pytest
from scipy import stats

from tiltjax.inference.explore.mixture_fit import fit_proposal
from tiltjax.inference.explore.proposal import Proposal, log_prior
from tiltjax.weights import effective_size

SKEWED = stats.skewnorm(6, scale=0.3)


@pytest.fixture(scope="module")
def proposal():
    random = np.random.default_rng(0)
    return fit_proposal(SKEWED.rvs((2000, 3), random), np.ones(2000))


@pytest.mark.parametrize("sources", [(0, 1, 2), (2, None, 0)])
def test_draws_follow_the_stated_density(proposal, sources):
    """Importance weights average to 1 only if they do."""
    carried = proposal.carried_over(sources)
    positions = carried.draw(np.random.default_rng(1), 100_000)
    targets = [stats.norm if source is None else SKEWED for source in sources]
    log_weights = sum(target.logpdf(x) for target, x in zip(targets, positions.T, strict=True)) - carried.log_prob(
        positions
    )
    assert np.exp(log_weights).mean() == pytest.approx(1, abs=0.005)
    assert effective_size(log_weights) > 75_000


def test_the_prior_is_a_proposal():
    positions = Proposal.prior(2).draw(np.random.default_rng(0), 5000)
    assert stats.kstest(positions.ravel(), "norm").pvalue > 0.01
    assert np.array_equal(Proposal.prior(2).log_prob(positions), log_prior(positions))
    np.testing.assert_allclose(log_prior(positions), stats.norm.logpdf(positions).sum(1))


@pytest.fixture(scope="module")
def two_modes():
    """A tenth of the draws lie apart in 2 of 20 coordinates, and are five times narrower there."""
    positions = np.random.default_rng(0).standard_normal((1000, 20))
    positions[:900, :2] *= 0.25
    positions[900:, :2] = 1.5 + 0.05 * positions[900:, :2]
    return fit_proposal(positions, np.ones(1000))


def test_a_light_narrow_mode_gets_a_component_of_its_own(two_modes):
    draws = two_modes.draw(np.random.default_rng(1), 20_000)[:, :2]
    in_mode = draws[(np.abs(draws - 1.5) < 0.4).all(axis=1)]
    # It gets extra draws: a quarter of them if the heavy mode is one component, and an eighth if that is six.
    assert 0.115 < len(in_mode) / len(draws) < 0.26
    assert in_mode.std() < 0.08


def test_local_steps_leave_the_mixture_unchanged(two_modes):
    alone, random = (
        two_modes._replace(log_shares=np.append(np.log(two_modes.shares), -np.inf)),
        np.random.default_rng(2),
    )
    moved = first = alone.draw(random, 5000)
    for _ in range(5):
        moved = alone.draw_near(random, moved, alone.log_terms(moved), 0.5)
    assert 0.3 < np.corrcoef(first[:, 5], moved[:, 5])[0, 1] < 0.6
    assert stats.ks_2samp(alone.log_prob(moved), alone.log_prob(alone.draw(random, 5000))).pvalue > 0.01

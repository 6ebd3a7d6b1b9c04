"""The Monte Carlo estimate of a likelihood from all of its samples and injections."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

import equinox as eqx
import jax
import numpy as np
from jax import Array

from tiltjax.kernel.parallel import Stage
from tiltjax.kernel.program import Constants
from tiltjax.kernel.schedule import Schedule
from tiltjax.kernel.sums import Kernel, Sums
from tiltjax.kernel.tiles import WEIGHT, Group
from tiltjax.likelihood.estimate import Estimate
from tiltjax.likelihood.population import Population, TracedModel, traced
from tiltjax.likelihood.sample_sets import SampleSet
from tiltjax.likelihood.selection.integral import SpinIntegral
from tiltjax.likelihood.totals import Totals
from tiltjax.models import Model


class Estimator(eqx.Module):
    """All that a compiled function needs to know of a model and its data. Its methods need x64 on."""

    traced: TracedModel
    kernel: Kernel
    spin_integral: SpinIntegral | None  # with smoothed selection
    totals: Totals

    @classmethod
    def build(
        cls, model: Model, runs: Sequence[SampleSet], precision: str, plain: bool, schedule: Schedule
    ) -> "Estimator":
        """With `plain`, the model's own order of operations is kept."""
        own = traced(model.frozen(), tuple(runs[0].rows), precision, plain)
        kernel = Kernel.build(own.program, [run.rows for run in runs if not run.quadrature], schedule, _secondary_mass)
        quadrature = runs[-1].quadrature
        spin_integral = SpinIntegral.build(own.program, runs[-1].rows, quadrature, schedule) if quadrature else None
        runs = runs[:-1] if quadrature and quadrature.is_average else runs
        owners, log_scales = np.array([run.owner for run in runs]), np.array([run.log_scale for run in runs])
        # One sample says nothing of its scatter. It gets the largest relative variance that any number can show, 1.
        inverse_draws = np.array([1 / run.draws if run.draws > 1 else 0.0 for run in runs])
        totals = Totals.build(owners, log_scales, inverse_draws, own.program.dtype, schedule.placement)
        return cls(own, kernel, spin_integral, totals)

    @property
    def model(self) -> Model:
        return self.traced.model

    @property
    def kernels(self) -> list[Kernel]:
        """The main one, and any that the spin integral has."""
        return [self.kernel, *([self.spin_integral.kernel] if self.spin_integral else [])]

    def estimate(self, params: Mapping[str, Array], variance_gradient: bool = False) -> Estimate:
        return self.estimate_for(self.traced.population(params), variance_gradient)

    def estimate_for(self, population: Population, variance_gradient: bool = False) -> Estimate:
        sums = self.kernel.sums(population.constants, variance_gradient)
        return self.totals.estimate(self._completed(sums, population.constants, variance_gradient), population)

    def evaluate(self, points: Mapping[str, np.ndarray]) -> Estimate:
        """`estimate` for each row of the parameters, as NumPy arrays."""
        return self.traced.map(points, self.kernel.schedule, Stage(Estimator.estimate_for, self))

    def populations(self, points: Mapping[str, np.ndarray]) -> list[Population]:
        """One for each row of the parameters."""
        stacked = self.traced.map(points, self.kernel.schedule)
        return [jax.tree.map(itemgetter(row), stacked) for row in range(len(stacked.is_nan))]

    def values(self, population: Population) -> list[Array]:
        """w for every row of each of the `kernels`."""
        return _values(self.kernels, population.constants)

    def exact_and_smooth(self, params: Mapping[str, Array]) -> tuple[Estimate, Estimate]:
        """The exact estimate, and one with ramps for hard edges that has gradients throughout."""
        population = self.traced.population(params)
        exact, smooth = self.kernel.exact_and_smooth_sums(population.constants)
        exact = self._completed(exact, jax.lax.stop_gradient(population.constants), False)
        smooth = self._completed(smooth, population.constants, True, True)
        return self.totals.estimate(exact, population), self.totals.estimate(smooth, population)

    def _completed(self, sums: Sums, constants: Constants, variance_gradient: bool, smooth: bool = False) -> Sums:
        return self.spin_integral.completed(sums, constants, variance_gradient, smooth) if self.spin_integral else sums


@jax.jit
def _values(kernels: list[Kernel], constants: Constants) -> list[Array]:
    return [kernel.values(constants) for kernel in kernels]


def _secondary_mass(rows: Group) -> np.ndarray:
    """Most samples lie above the taper. Sorted by this, they fill whole blocks that can skip it."""
    return np.broadcast_to(rows.get("mass_1", 1.0) * rows.get("mass_ratio", 1.0), rows[WEIGHT].shape)

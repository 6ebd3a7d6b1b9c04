"""The hierarchical likelihood of a population model."""

import logging
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from tiltjax.borrowed_settings import borrowed_settings
from tiltjax.data import check_pairing, load_events, load_injections
from tiltjax.data.catalog import Events, Injections
from tiltjax.data.checks import listing
from tiltjax.data.redshifts import in_planck15
from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.float64 import in_float64
from tiltjax.kernel.parallel import Stage, map_points
from tiltjax.kernel.schedule import Schedule, plan_schedule
from tiltjax.kernel.tiles import WEIGHT
from tiltjax.likelihood.columns import left_out, left_out_messages, require_columns
from tiltjax.likelihood.cuts import Cut, make_cut
from tiltjax.likelihood.estimate import Estimate, same_log_likelihoods
from tiltjax.likelihood.estimator import Estimator
from tiltjax.likelihood.sample_sets import SampleSet, make_sample_sets
from tiltjax.likelihood.selection.dependence import Selection, SpinDependence, choose_selection
from tiltjax.likelihood.shares import row_shares
from tiltjax.likelihood.stand_in import Widths
from tiltjax.likelihood.verification import Verifier
from tiltjax.models import Model
from tiltjax.models.joint_prior import Params
from tiltjax.models.numerics.checks import check_model
from tiltjax.models.numerics.secondary_mass import least_secondary_mass

logger = logging.getLogger(__name__)

_FEWEST_SAMPLES = 10


class Weights(NamedTuple):
    """Each sample's share of its event's likelihood, and each injection's share of the efficiency.

    Both are split by run: "spinning", and any zero-spin runs in use. The shares of an event sum to 1 over its runs.
    The first copy of a repeated sample has the share of all.
    """

    events: dict[str, dict[str, np.ndarray]]
    injections: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class _Description:
    verifier: Verifier
    events: Events
    injections: Injections
    cut: Cut
    selection: Selection
    widths: Widths
    settings: dict[str, Any]
    hardware: dict[str, Any]
    run_keys: tuple[tuple[str | None, str], ...]
    primary_masses: Sequence[np.ndarray]

    @cached_property
    def mass_orders(self) -> list[np.ndarray]:
        return [np.argsort(masses).astype(np.int32) for masses in self.primary_masses]

    @cached_property
    def raw(self) -> "Likelihood":
        keywords: dict[str, Any] = self.settings | self.hardware | {"selection": "raw"}
        return Likelihood(self.verifier.estimator.model, self.events, self.injections, **keywords)


class Likelihood(eqx.Module):
    """ln L = sum over events of ln(mean w) - N ln(efficiency), with the merger rate marginalised.

    A likelihood is a pytree: pass it to your own compiled functions as an argument, so that the data are not baked in.

    Parameters
    ----------
    model
        The population, from `tj.preset` or `tj.model`.
    events, injections
        Anything that `tj.load_events` and `tj.load_injections` take.
    selection
        "smoothed" integrates the population's spins against a fit of how detection depends on spin. Where that fit
        fails its test, or with "raw", the efficiency is the plain sum over injections.
    cuts, max_variance
        "variance" (Var(ln L) < `max_variance`, 4 by default), "gwtc4", "gwtc3" or "gwtc3-scaled".
    precision
        That of each sample's weight: "float32" or "float64".
    zero_spin_width, zero_spin_aligned_width
        Widths of the kernel that stands in for the events' zero-spin runs: in spin magnitude, and in chi_eff.
    zero_spin_width_injections
        The width in spin magnitude of the kernel that stands in for zero-spin injections in the plain sum.
    selection_spins
        If false, spins are left out of the efficiency, which is then the plain sum.
    device, memory_gb, schedule
        "cpu" or "gpu", of which all are used; the budget on each, by default all that it has; and the order of the
        work, "cpu" or "gpu", which follows the device by default.
    """

    estimator: Estimator
    _description: _Description = eqx.field(static=True)

    @borrowed_settings()
    def __init__(
        self,
        model: Model,
        events: Any,
        injections: Any,
        *,
        selection: str = "smoothed",
        cuts: str = "variance",
        max_variance: float | None = None,
        precision: str = "float32",
        zero_spin_width: float = 0.2,
        zero_spin_aligned_width: float = 0.02,
        zero_spin_width_injections: float = 0.2,
        selection_spins: bool = True,
        device: str | None = None,
        memory_gb: float | None = None,
        schedule: str | None = None,
    ) -> None:
        events, injections = in_planck15(load_events(events), load_injections(injections))
        cut = make_cut(cuts, events, max_variance)
        widths = Widths(zero_spin_width, zero_spin_aligned_width, zero_spin_width_injections)
        if precision not in ("float32", "float64"):
            raise unknown_name("precision", precision, ("float32", "float64"))
        model = checked_model(model, events, injections)
        chosen = choose_selection(selection, injections, selection_spins, len(events))
        runs = make_sample_sets(model, events, injections, widths, chosen)
        plan = plan_schedule(sum(len(run.rows[WEIGHT]) for run in runs), precision, device, schedule, memory_gb)
        self.estimator, verifier = _verified_estimator(model, runs, precision, plan, list(events))
        settings = {"selection": selection, "cuts": cuts, "max_variance": max_variance, "precision": precision}
        settings |= widths.settings | {"selection_spins": selection_spins}
        hardware = {"device": device, "memory_gb": memory_gb, "schedule": schedule}
        owners = [*events, None]
        keys = tuple((owners[run.owner], run.sector) for run in runs if not run.quadrature)
        masses = [run.rows.get("mass_1", run.rows[WEIGHT]) for run in runs]
        self._description = _Description(
            verifier, events, injections, cut, chosen, widths, settings, hardware, keys, masses
        )

    def __repr__(self) -> str:
        return f"<Likelihood of {self.model.name} for {len(self.events)} events, {self.cut.rule}>"

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__  # type: ignore[assignment]

    @property
    def model(self) -> Model:
        """The model, with a user's functions as they stood when the likelihood was made."""
        return self.estimator.model

    @property
    def verifier(self) -> Verifier:
        return self._description.verifier

    @property
    def events(self) -> Events:
        return self._description.events

    @property
    def injections(self) -> Injections:
        return self._description.injections

    @property
    def cut(self) -> Cut:
        return self._description.cut

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that make this likelihood from its model and data, with the selection that is in use."""
        return self._description.settings | {"selection": self.selection}

    @property
    def selection(self) -> str:
        """The selection in use, which is "raw" if the injections could not be smoothed."""
        return self._description.selection.name

    @property
    def spin_dependence(self) -> SpinDependence | None:
        """The fit behind smoothed selection."""
        return self._description.selection.dependence

    @property
    def messages(self) -> list[str]:
        """What a result's summary should say of this likelihood."""
        uniform = left_out(self.model, self.events, self.injections)
        return [*self._description.selection.messages, *left_out_messages(uniform)]

    @property
    def run_keys(self) -> tuple[tuple[str | None, str], ...]:
        """The event, or None for the injections, and the sector of each sample set but a quadrature's."""
        return self._description.run_keys

    @property
    def mass_orders(self) -> list[np.ndarray]:
        """For each sample set, its rows by rising primary mass."""
        return self._description.mass_orders

    def sample_sets(self, model: Model | None = None) -> list[SampleSet]:
        """The rows of this likelihood, or of one like it for another `model`. They are made anew, being large."""
        own = self._description
        return make_sample_sets(model or self.model, own.events, own.injections, own.widths, own.selection)

    @property
    def schedule(self) -> Schedule:
        return self.estimator.kernel.schedule

    @property
    def precision(self) -> str:
        """The precision in use, which is float64 if the model failed the check of float32."""
        return self.estimator.kernel.program.dtype.name

    def with_settings(self, **changes: Any) -> "Likelihood":
        """A likelihood like this one, but for other keywords, or another `model`, `events` or `injections`."""
        if "cuts" in changes:
            changes.setdefault("max_variance", None)
        same: dict[str, Any] = {"model": self.model, "events": self.events, "injections": self.injections}
        return Likelihood(**same | self._description.settings | self._description.hardware | changes)

    def cut_named(self, name: str) -> Cut:
        """Another cut for the same events."""
        return make_cut(name, self.events)

    def __call__(self, params: Params) -> Array:
        """ln L before any cut. It is -inf where an event has no sample inside the model, or the model is undefined."""
        return self.compute(_log_likelihood, params)

    def variance(self, params: Params) -> Array:
        """The Monte Carlo variance of ln L."""
        return self.compute(_variance, params)

    def estimate(self, params: Params) -> Estimate:
        """ln L with the efficiency, variances and every N_eff."""
        return self.compute(_estimate, params)

    def compute(self, quantity: Callable[[Estimator, Mapping[str, Array]], Any], params: Params) -> Any:
        """`quantity(estimator, params)` in the caller's precision, with its derivatives."""
        return in_float64(quantity, self.estimator, self.free(params), vmap_in_turn=self.schedule.on_cpu)

    def passes(self, params: Params) -> Array:
        """Whether the point passes the cut."""
        return self.cut.passes(self.estimate(jax.lax.stop_gradient(self.free(params))))

    def evaluate(self, params: Mapping[str, Any]) -> Estimate:
        """`estimate` at many points, on every core: each parameter is an array, and the result is float64 NumPy."""
        shape, points = self._in_rows(params)
        estimate = self.estimator.evaluate(points)
        return jax.tree.map(lambda values: values.reshape(shape + values.shape[1:]), estimate)

    def gives(self, params: Mapping[str, Any], log_likelihood: np.ndarray) -> bool:
        """Whether saved values of ln L still hold. Nothing else shows edited code."""
        return same_log_likelihoods(self.evaluate(params).log_likelihood, log_likelihood)

    def weights(self, params: Params) -> Weights:
        """Every sample's and injection's share, as NumPy arrays. An injection's is that in the plain sum."""
        if self.spin_dependence:
            return self._description.raw.weights(params)
        shares: dict[str | None, dict[str, np.ndarray]] = {}
        sets = next(row_shares(self.estimator, self._in_rows(params)[1])).sets
        for (owner, sector), run in zip(self.run_keys, sets, strict=True):
            shares.setdefault(owner, {})[sector] = run
        return Weights({name: shares[name] for name in self.events}, shares[None])

    def sensitive_volume(self, params: Params) -> Array:
        """<VT> in Gpc^3 yr: the number of detections expected at a local rate of 1 per Gpc^3 per year."""
        return self.injections.analysis_time * self.compute(_sensitive_volume, params)

    def draw_rates(
        self, params: Mapping[str, np.ndarray], seed: int = 0, efficiency: np.ndarray | None = None
    ) -> np.ndarray | None:
        """For each of many points, a draw of the merger rate at z = 0 in Gpc^-3 yr^-1 under a 1 / rate prior.

        None if the model defines no volume. Give `efficiency` if it is already known at those points.
        """
        efficiency = self.evaluate(params).efficiency if efficiency is None else efficiency
        flat = self._in_rows(params)[1]
        redshifts = Partial(self.model.volume)
        volume = map_points([Stage(operator.call, redshifts)], flat or {"": np.zeros(1)}, self.schedule, batch=128)
        if volume is None:
            return None
        expected = np.random.default_rng(seed).gamma(len(self.events), size=efficiency.shape)
        return expected / (self.injections.analysis_time * np.asarray(volume).reshape(efficiency.shape) * efficiency)

    def _in_rows(self, params: Params) -> tuple[tuple[int, ...], dict[str, np.ndarray]]:
        """The shape to which the points broadcast, and each parameter with one row for each of them."""
        arrays, own = self.free(params, np.asarray), self.model.shapes
        shape = np.broadcast_shapes(*(array.shape[: array.ndim - len(own[name])] for name, array in arrays.items()))
        return shape, {
            name: np.broadcast_to(array, shape + own[name]).reshape(-1, *own[name]) for name, array in arrays.items()
        }

    def free(self, params: Params, convert: Callable[..., Any] = jnp.asarray) -> dict[str, Array]:
        """The free parameters among `params`, as arrays."""
        return self.model.values(self.model.parameters, params, convert)


def _log_likelihood(estimator: Estimator, params: Mapping[str, Array]) -> Array:
    return estimator.estimate(params).log_likelihood


def _estimate(estimator: Estimator, params: Mapping[str, Array]) -> Estimate:
    return estimator.estimate(params, variance_gradient=True)


def _variance(estimator: Estimator, params: Mapping[str, Array]) -> Array:
    return _estimate(estimator, params).variance


def _sensitive_volume(estimator: Estimator, params: Mapping[str, Array]) -> Array:
    if (volume := estimator.model.volume(params)) is None:
        raise TiltjaxError(
            f"Model {estimator.model.name!r} defines no volume. Build its redshifts with tj.models.rate_history."
        )
    return volume * estimator.estimate(params).efficiency


def _verified_estimator(
    model: Model, runs: Sequence[SampleSet], precision: str, schedule: Schedule, names: Sequence[str]
) -> tuple[Estimator, Verifier]:
    """The fast path where it gives the plain functions' values and slopes, and else those functions in float64."""
    verifier, plain = Verifier.build(model, runs, precision, False, schedule), False
    if (faults := verifier.over_prior()).in_values or faults.in_slopes:
        careful = Verifier.build(model, runs, "float64", True, schedule)
        if (left := careful.over_prior()).in_values:
            raise TiltjaxError(
                f"tiltjax cannot reproduce the values of model {model.name!r} for "
                f"{[*names, 'the injections'][left.values.sum(axis=0).argmax()]}, even in float64. Check that its "
                "functions give the same value on every call, and lose no more than a few digits to rounding."
            )
        # Slopes that are as broken in float64 are the model's own, and `check_model` has warned of them.
        if faults.in_values or 2 * left.slopes.sum() < faults.slopes.sum():
            logger.warning("Model %r loses precision on the fast path, so it runs as written, in float64.", model.name)
            verifier, precision, plain = careful, "float64", True
    return Estimator.build(model, runs, precision, plain, schedule), verifier


def checked_model(model: Model, events: Events, injections: Injections) -> Model:
    """The model as it stands now. A faulty one is refused, as are data that do not belong with it or each other."""
    if not isinstance(model, Model):
        raise TiltjaxError(f"{model!r} is not a model. Use tj.preset(name), or wrap your function with tj.model.")
    require_columns(model, events, injections)
    check_model(model := model.frozen())
    reach = {**left_out(model, events, injections), **model.support, "mass_2": (least_secondary_mass(model), np.inf)}
    check_pairing(events, injections, reach)
    if few := [name for name, event in events.items() if event.independent_samples < _FEWEST_SAMPLES]:
        warnings.warn(
            f"Fewer than {_FEWEST_SAMPLES} distinct samples cannot show their Monte Carlo error. Add samples of "
            f"{listing(few)}.",
            stacklevel=4,
        )
    return model

"""A config file, and what every command makes of it: models, data, likelihoods and the record kept in results."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from tiltjax.cli.data_config import EventsConfig, InjectionsConfig
from tiltjax.cli.model_config import ModelConfig
from tiltjax.cli.validation import Table, explain
from tiltjax.errors import TiltjaxError, unknown_name
from tiltjax.inference.samplers import known_method

if TYPE_CHECKING:
    from tiltjax.data import Events, Injections
    from tiltjax.likelihood.hierarchical import Likelihood
    from tiltjax.models import Model


class _Keywords(Table):
    """Keywords of a Python call. Those that the config leaves out keep that call's defaults."""

    def keywords(self, *excluded: str) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude=set(excluded))


class SimulateConfig(_Keywords):
    """The keywords of `tj.simulate`. `model` is the true population, by default the one that is fitted."""

    truth: dict[str, float | list[Any]] | None = None
    model: ModelConfig | None = None
    events: PositiveInt | None = None
    found_injections: PositiveInt | None = None
    samples: PositiveInt | None = None
    seed: NonNegativeInt | None = None
    noise: PositiveFloat | None = None
    zero_spin: bool | None = None


class LikelihoodConfig(_Keywords):
    """The keywords of `tj.Likelihood`."""

    selection: Literal["smoothed", "raw"] | None = None
    cuts: str | None = None
    max_variance: PositiveFloat | None = None
    precision: Literal["float32", "float64"] | None = None
    zero_spin_width: PositiveFloat | None = None
    zero_spin_aligned_width: float | None = Field(default=None, gt=0, allow_inf_nan=True)
    zero_spin_width_injections: PositiveFloat | None = None
    selection_spins: bool | None = None
    device: Literal["cpu", "gpu"] | None = None
    memory_gb: PositiveFloat | None = None


class SamplerConfig(_Keywords):
    """The keywords of `tj.sample`."""

    seed: NonNegativeInt = 0
    method: Annotated[str, AfterValidator(known_method)] | None = None
    chains: PositiveInt | None = None
    min_ess: PositiveInt | None = None
    max_rhat: float | None = Field(default=None, gt=1)
    max_draws: PositiveInt | None = None
    max_tree_depth: PositiveInt | None = None
    target_acceptance: float | None = Field(default=None, gt=0, lt=1)
    start: dict[str, Any] | None = None
    explore: bool | None = None
    evidence: bool | None = None

    def checked_keywords(self) -> dict[str, Any]:
        """The keywords, tested before any data are read."""
        from tiltjax.inference.settings import Settings

        Settings(**self.keywords("seed", "evidence"))
        return self.keywords()


class CompareConfig(_Keywords):
    """The keywords of `tj.compare`."""

    reference: str | None = None
    error: float | None = Field(default=None, gt=0, le=0.2)
    share_work: bool | None = None


@dataclass(frozen=True)
class Data:
    """`truth` holds the true parameters of a simulated catalog."""

    events: "Events"
    injections: "Injections"
    truth: dict[str, float | list[Any]] | None = None


class Config(Table):
    events: EventsConfig | None = None
    injections: InjectionsConfig | None = None
    simulate: SimulateConfig | None = None
    likelihood: LikelihoodConfig = LikelihoodConfig()
    sampler: SamplerConfig = SamplerConfig()
    model: ModelConfig | None = None
    models: list[ModelConfig] = []
    compare: CompareConfig = CompareConfig()
    _path: Path = PrivateAttr(Path("config.toml"))

    @model_validator(mode="after")
    def _is_consistent(self) -> "Config":
        if self.simulate and (self.events or self.injections):
            raise ValueError("[simulate] stands in place of [events] and [injections]: give one or the other.")
        if self.model and self.models:
            raise ValueError("Give [model] for `tiltjax run` or [[models]] for `tiltjax compare`, not both.")
        for key in ("evidence", "explore"):
            if self.models and getattr(self.sampler, key) is False:
                raise ValueError(f"A comparison needs evidences. Remove {key} = false.")
        labels = [model.label for model in self.models]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"Two of the [[models]] are called {twice[0]!r}. Give each a `name` of its own.")
        if self.compare.reference and self.compare.reference not in labels:
            raise unknown_name("reference model", self.compare.reference, labels)
        return self

    @property
    def base(self) -> Path:
        """The folder to which the config's paths are relative."""
        return self._path.parent

    def out_folder(self, given: Path | None) -> Path:
        return given or Path("results") / self._path.stem

    def build_model(self) -> "Model":
        if self.model is None:
            hint = "It lists [[models]]: use `tiltjax compare`." if self.models else 'Add one: preset = "lvk-default".'
            raise TiltjaxError(f"{self._path.name} has no [model]. {hint}")
        return self.model.build(self.base)

    def build_models(self) -> dict[str, "Model"]:
        """The [[models]] by name, or the one [model]."""
        models = [entry.build(self.base) for entry in self.models] or [self.build_model()]
        return {model.name: model for model in models}

    def true_model(self) -> "Model":
        """The population that [simulate] draws from."""
        if self.simulate and self.simulate.model:
            return self.simulate.model.build(self.base)
        if self.model is None:
            raise TiltjaxError("[simulate] needs a [model], or its own `model`, to draw from.")
        return self.build_model()

    def load_data(self) -> Data:
        """Read the events and injections, or simulate them."""
        if self.simulate is None:
            events = (self.events or EventsConfig()).load(self.base)
            return Data(events, (self.injections or InjectionsConfig()).load(self.base))
        from tiltjax.simulate import simulate

        mock = simulate(self.true_model(), self.simulate.truth, **self.simulate.keywords("truth", "model"))
        return Data(mock.events, mock.injections, dict(mock.truth))

    def build_likelihood(self, model: "Model", data: Data, device: str | None = None) -> "Likelihood":
        from tiltjax.likelihood.hierarchical import Likelihood

        return Likelihood(model, data.events, data.injections, **self.likelihood_keywords(device))

    def likelihood_keywords(self, device: str | None) -> dict[str, Any]:
        """`device` is the command line's, and overrides the config's."""
        return self.likelihood.keywords() | ({"device": device} if device else {})

    def record(self, data: Data) -> dict[str, Any]:
        """What `result.with_attrs` should add, so that `tiltjax report` finds the model and the data again."""
        record = {"config": self.model_dump(mode="json", exclude_defaults=True), "config_path": str(self._path)}
        return record | ({"truth": data.truth} if data.truth else {})


def load_config(
    source: str | Path, events: Path | None = None, injections: Path | None = None, seed: int | None = None
) -> Config:
    """Read a file or a shipped config. The other arguments are the command line's, and override it."""
    path = find_config(source)
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TiltjaxError(f"{source} is not valid TOML: {error}.") from error
    return parse_config(tables, path, events, injections, seed)


def parse_config(
    tables: dict[str, Any],
    path: Path,
    events: Path | None = None,
    injections: Path | None = None,
    seed: int | None = None,
) -> Config:
    """Check the tables of the config that lies, or lay, at `path`."""
    try:
        config = Config.model_validate(tables)
    except ValidationError as error:
        raise TiltjaxError(f"{path.name}: {explain(error, Config)}") from error
    config._path = path
    if seed is not None:
        config.sampler.seed = seed
    if config.simulate and (events or injections):
        if not (events and injections):
            raise TiltjaxError(f"{path.name} simulates its data. To use files, pass both --events and --injections.")
        config.simulate = None
    if events:
        config.events = (config.events or EventsConfig()).model_copy(update={"path": _from_here(events)})
    if injections:
        config.injections = (config.injections or InjectionsConfig()).model_copy(
            update={"path": _from_here(injections)}
        )
    return config


def find_config(source: str | Path) -> Path:
    path, shipped = Path(source).expanduser(), shipped_configs()
    if path.is_file():
        return path.absolute()
    if str(source) in shipped:
        if (own := Path(f"{source}.toml")).is_file() and own.read_bytes() != shipped[str(source)].read_bytes():
            raise TiltjaxError(f"{source} could mean your {own} or the shipped {shipped[str(source)]}. Give its path.")
        return shipped[str(source)]
    named = f"The shipped one is called just {path.stem}."
    hint = named if path.stem in shipped else unknown_name("shipped config", path.stem, shipped)
    raise TiltjaxError(f"There is no config file {source}. {hint}")


def shipped_configs() -> dict[str, Path]:
    """A wheel holds them inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _from_here(path: Path) -> Path:
    return path.expanduser().absolute()

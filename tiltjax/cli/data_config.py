"""The `[events]` and `[injections]` tables of a config."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from tiltjax.errors import TiltjaxError

if TYPE_CHECKING:
    from tiltjax.data import Events, Injections


class _DataConfig(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: Path | None = None
    catalog: str | None = None

    def _source(self, base: Path, table: str) -> Path:
        if self.path is None:
            raise TiltjaxError(f"No {table}: run `tiltjax fetch gwtc3`, or pass --{table} PATH.")
        return base / self.path


class EventsConfig(_DataConfig):
    include: str | list[str] | None = None
    exclude: str | list[str] | None = None

    def load(self, base: Path) -> "Events":
        from tiltjax.data import load_events

        return load_events(self._source(base, "events"), include=self.include, exclude=self.exclude)


class InjectionsConfig(_DataConfig):
    def load(self, base: Path) -> "Injections":
        from tiltjax.data import load_injections

        return load_injections(self._source(base, "injections"))

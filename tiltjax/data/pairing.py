"""Whether events, injections and a model belong together."""

from collections.abc import Mapping

from tiltjax.data.catalog import Events, Injections


def check_pairing(events: Events, injections: Injections, support: Mapping[str, tuple[float, float]]) -> None:
    """Stop if the injections cannot describe how these events were selected. `support` is the model's, by column."""

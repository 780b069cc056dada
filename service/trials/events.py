"""Which trigger fires in a trial, and with what."""

from collections.abc import Sequence
from typing import Any

from ...config import pretence
from ...config.errors import suggest
from ...engine.contracts import Trigger
from ...triggers.schedule.timed import Timed
from .given import Given, Misfit


def chosen_trigger(triggers: Sequence[Trigger], given: Given) -> Trigger | None:
    by_name = {each.name: each for each in triggers}
    if given.trigger is None:
        return next(iter(triggers), None)
    if given.trigger not in by_name:
        hint = suggest(given.trigger, by_name)
        raise Misfit(f"the flow has no trigger '{given.trigger}'; {hint}", "trigger")
    return by_name[given.trigger]


def event_of(trigger: Trigger | None, given: Given, variables: dict[str, Any]) -> dict[str, Any]:
    """A schedule fires at `now`."""
    if isinstance(trigger, Timed):
        return trigger.event(int(pretence.now().timestamp()), variables) | (given.event or {})
    return given.event or {}

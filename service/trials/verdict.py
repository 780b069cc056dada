"""Holding an outcome against what a test expects."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from ...config.errors import suggest
from ...config.model import Model
from .cases import Expect
from .matching import MISSING, Difference, Rules, shown
from .outcome import Outcome

PHRASES = ("reason", "place", "error", "message")
SHOWN_LINES = 5


def judge(expect: Expect, outcome: Outcome) -> Iterator[Difference]:
    """What went wrong with the whole comes first, and alone: the rest would only follow from it."""
    if outcome.unfinished:
        yield Difference((), outcome.unfinished)
        return
    if ending := [*_ending(expect, outcome)]:
        yield from ending
        return
    named = Rules(outcome.files, named_only=True)
    textual = replace(named, textual=True)
    for name, rows in expect.rows.items():
        yield from _rows(name, rows, expect, outcome)
    for name, text in expect.text.items():
        written = outcome.sinks[name].text if name in outcome.sinks else None
        found = MISSING if written is None else written
        yield from textual.differences(text, found, ("text", name))
    letters = [*map(asdict, outcome.dead_letters)]
    yield from textual.of_lists(
        [*map(_keys, expect.dead_letters)], letters, ("deadLetters",), "dead letter", ordered=False
    )
    refused = [*map(asdict, outcome.refused)]
    yield from named.of_lists(
        [*map(_keys, expect.refused)], refused, ("refused",), "refusal", ordered=False
    )
    for key in ("outputs", "labels", "kv"):
        yield from named.differences(getattr(expect, key), getattr(outcome, key), (key,))
    yield from _tasks(expect, outcome, named)
    for name, calls in expect.calls.items():
        made, ordered = outcome.calls.get(name, []), expect.order != "any"
        ran = (each for each in outcome.tasks if each.name == name and each.state == "SUCCESS")
        if not made and any(ran):
            yield Difference(("calls", name), "it really ran; give it a stand-in to see its calls")
        else:
            yield from textual.of_lists(calls, made, ("calls", name), "call", ordered)
    yield from _logs(expect, outcome, named)


def _keys(expected: Model) -> dict[str, Any]:
    keys = {name: getattr(expected, name) for name in type(expected).model_fields}
    return {
        name: _phrase(value) if name in PHRASES else value
        for name, value in keys.items()
        if name in expected.model_fields_set
    }


def _phrase(value: Any) -> Any:
    is_matcher = value is None or isinstance(value, dict) or value == "$any"
    return value if is_matcher else {"$contains": value}


def _ending(expect: Expect, outcome: Outcome) -> Iterator[Difference]:
    why = f": {outcome.error}" if outcome.error else ""
    if expect.state and expect.state != outcome.state:
        yield Difference(("state",), f"expected {expect.state}, got {outcome.state}{why}")
    elif expect.error is not None and outcome.error is None:
        yield Difference(("error",), "expected an error, but there was none")
    elif expect.error is not None:
        yield from Rules().differences(_phrase(expect.error), outcome.error, ("error",))
    elif outcome.state is None and outcome.error:
        yield Difference((), f"the pipeline stopped{why}")
    elif not expect.state and outcome.state not in (None, "SUCCESS", "WARNING"):
        yield Difference((), f"the run ended as {outcome.state}{why}")


def _rows(name: str, expected: list[Any], expect: Expect, outcome: Outcome) -> Iterator[Difference]:
    at, found = ("rows", name), outcome.sinks.get(name)
    if found is None:
        if expected:
            yield Difference(at, f"nothing was written here; {suggest(name, outcome.sinks)}")
        return
    if found.count > len(found.rows):
        yield Difference(at, f"it has {found.count:,} rows, which is too many to compare")
        return
    rules = Rules(
        outcome.files, textual=found.kind == "cells", null_if_unnamed=found.kind != "objects"
    )
    rules = replace(rules, named_only=expect.fields == "named")
    ordered = expect.order == "exact" or (expect.order is None and found.kind != "table")
    wanted, written = (_without(expect.ignore, rows) for rows in (expected, found.rows))
    yield from rules.of_lists(wanted, written, at, "row", ordered)


def _without(fields: list[str], rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{name: value for name, value in row.items() if name not in fields} for row in rows]


def _tasks(expect: Expect, outcome: Outcome, rules: Rules) -> Iterator[Difference]:
    for name, runs in expect.tasks.items():
        at = "tasks", name
        found = [asdict(each) for each in outcome.tasks if each.name == name]
        wanted = [_keys(each) for each in runs if each.state != "NOT_RUN"]
        for each in wanted:
            each |= {"outputs": {"$contains": each["outputs"]}} if "outputs" in each else {}
        if wanted and not found:
            yield Difference(at, "the run never came to this task")
        elif len(wanted) == len(found) == 1:
            yield from rules.differences(wanted[0], found[0], at)
        else:
            yield from rules.of_lists(wanted, found, at, "run", ordered=False)


def _logs(expect: Expect, outcome: Outcome, rules: Rules) -> Iterator[Difference]:
    lines = [*map(asdict, outcome.logs)] if expect.logs else []
    for index, line in enumerate(expect.logs):
        if not any(rules.agree(_keys(line), each) for each in lines):
            last = ", ".join(shown(each.message) for each in outcome.logs[-SHOWN_LINES:])
            ending = f"it ends with {last}" if last else "it is empty"
            yield Difference(("logs", index), f"the log has no such line; {ending}")

"""How a value differs from what a test expects."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from ...config.document import Location
from ...config.errors import suggest
from ...config.expressions import as_text, from_json, to_json
from ...config.expressions.values import is_number, kind_of
from ...config.model import Refusal

ANY, ABSENT = "$any", "$absent"
MATCHERS = ("$contains", "$matches", "$is", "$text", "$rows")
SHOWN_CHARACTERS = 200
CANDIDATES = 200
"""How many of the items that are left over are searched for the one that was meant."""


class Missing:
    """In place of a value that is not there."""


MISSING = Missing()


class Difference(NamedTuple):
    location: Location
    """In what is expected."""
    message: str


def _matcher(value: Any) -> tuple[str, Any] | None:
    is_one = isinstance(value, dict) and len(value) == 1 and str(*value).startswith("$")
    return next(iter(value.items())) if is_one and "$delete" not in value else None


def matcher_problems(value: Any, *at: str | int) -> Iterator[Refusal]:
    match _matcher(value):
        case "$is", _:
            return
        case "$matches", pattern:
            try:
                re.compile(as_text(pattern))
            except (re.error, RecursionError, OverflowError) as error:
                yield f"this is no regular expression: {error}", at
        case "$rows", rows if not isinstance(rows, list):
            yield "$rows takes a list", at
        case str(name), _ if name not in MATCHERS:
            yield f"unknown matcher '{name}'; {suggest(name, MATCHERS)}", at
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from matcher_problems(item, *at, step)


def shown(value: Any, start: int = 0) -> str:
    if value is MISSING:
        return "nothing"
    text = to_json(value).decode()
    start = max(0, start - SHOWN_CHARACTERS // 2) if len(text) > SHOWN_CHARACTERS else 0
    end = start + SHOWN_CHARACTERS
    return "…" * bool(start) + text[start:end] + "…" * (len(text) > end)


def _unequal(expected: Any, actual: Any) -> str:
    if expected is MISSING:
        return f"not expected, but it is {shown(actual)}"
    if actual is MISSING:
        return f"expected {shown(expected)}, but it is absent"
    pairs = zip(to_json(expected).decode(), to_json(actual).decode(), strict=False)
    start = next((n for n, (a, b) in enumerate(pairs) if a != b), None)
    start = min(len(to_json(expected)), len(to_json(actual))) if start is None else start
    words = f"expected {shown(expected, start)}, got {shown(actual, start)}"
    if as_text(expected) == as_text(actual) and None not in (expected, actual):
        return f"{words} ({kind_of(actual)}, not {kind_of(expected)})"
    return words


@dataclass(frozen=True)
class Rules:
    """Numbers are equal by value, with all their digits. Nothing equals a value of another kind."""

    files: Mapping[str, bytes] = field(default_factory=dict)
    textual: bool = False
    """Text stands for whatever it spells, as in a CSV cell or a rendered key."""
    named_only: bool = False
    """Of the outermost keys, those that are not expected are passed over."""
    null_if_unnamed: bool = False
    """Or they must be null, as a table's row cannot lack a column."""

    def differences(self, expected: Any, actual: Any, at: Location = ()) -> Iterator[Difference]:
        if expected == ANY and actual is not MISSING:
            return
        if expected == ABSENT:
            expected = MISSING
        if actual is not MISSING and (matcher := _matcher(expected)):
            yield from self._apply(*matcher, actual, at)
            return
        actual = self._as_meant(expected, actual)
        if isinstance(expected, dict) and isinstance(actual, dict):
            yield from self._of_maps(expected, actual, at)
        elif isinstance(expected, list) and isinstance(actual, list):
            if len(expected) != len(actual):
                yield Difference(at, _unequal(expected, actual))
            else:
                for index, pair in enumerate(zip(expected, actual, strict=True)):
                    yield from self._inside.differences(*pair, (*at, index))
        elif not self._equal(expected, actual):
            is_cell = self.textual and isinstance(actual, str) and is_number(expected)
            yield Difference(at, _unequal(as_text(expected) if is_cell else expected, actual))

    def agree(self, expected: Any, actual: Any) -> bool:
        return next(self.differences(expected, actual), None) is None

    @property
    def _inside(self) -> "Rules":
        return Rules(self.files, self.textual) if self.named_only or self.null_if_unnamed else self

    def _as_meant(self, expected: Any, actual: Any) -> Any:
        if self.textual and isinstance(actual, str) and isinstance(expected, dict | list):
            with suppress(ValueError):
                return from_json(actual)
        return actual

    def _equal(self, expected: Any, actual: Any) -> bool:
        if self.textual and isinstance(actual, str) and expected not in (None, MISSING):
            return as_text(expected) == actual
        return _canonical(expected) == _canonical(actual)

    def _of_maps(
        self, expected: dict[str, Any], actual: dict[str, Any], at: Location
    ) -> Iterator[Difference]:
        for key, value in expected.items():
            yield from self._inside.differences(value, actual.get(key, MISSING), (*at, key))
        for key in () if self.named_only else actual:
            if key not in expected and not (self.null_if_unnamed and actual[key] is None):
                yield Difference((*at, key), _unequal(MISSING, actual[key]))

    def _apply(self, name: str, wanted: Any, actual: Any, at: Location) -> Iterator[Difference]:
        if name == "$is":
            if _canonical(wanted) != _canonical(actual):
                yield Difference(at, _unequal(wanted, actual))
        elif name == "$matches":
            if actual is None or not re.search(as_text(wanted), as_text(actual)):
                yield Difference(at, f"expected a match for {wanted}, got {shown(actual)}")
        elif name == "$contains":
            yield from self._containing(wanted, self._as_meant(wanted, actual), at)
        elif not isinstance(actual, str) or actual not in self.files:
            yield Difference(at, f"expected a file of the run, got {shown(actual)}")
        elif name == "$text":
            text = self.files[actual].decode(errors="backslashreplace")
            yield from Rules(textual=True).differences(wanted, text, at)
        else:
            yield from self._of_file(wanted, actual, (*at, name))

    def _containing(self, wanted: Any, actual: Any, at: Location) -> Iterator[Difference]:
        if isinstance(actual, dict) and isinstance(wanted, dict):
            yield from replace(self, named_only=True).differences(wanted, actual, at)
            return
        if isinstance(actual, list):
            holds = any(self._inside.agree(wanted, each) for each in actual)
        else:
            holds = isinstance(actual, str) and as_text(wanted) in actual
        if not holds:
            yield Difference(at, f"expected it to contain {shown(wanted)}, got {shown(actual)}")

    def _of_file(self, wanted: list[Any], uri: str, at: Location) -> Iterator[Difference]:
        from ...formats.options import Unreadable, format_of_name
        from ...formats.reader import read
        from .given import Misfit
        from .samples import PLAIN, as_values, rows_of

        kind = format_of_name(uri)
        try:
            parts = rows_of(read(io.BytesIO(self.files[uri]), kind, PLAIN), {})
        except (Misfit, Unreadable) as error:
            yield Difference(at, f"the file holds no rows: {error}")
            return
        rows = [row for part in parts for row in as_values(part, len(part))]
        yield from Rules(textual=kind in ("csv", "tsv")).of_lists(wanted, rows, at, "row")

    def of_lists(
        self,
        expected: Sequence[Any],
        actual: Sequence[Any],
        at: Location,
        noun: str,
        ordered: bool = True,
    ) -> Iterator[Difference]:
        """Items that agree are paired first, so that one missing row is one difference."""
        if len(expected) == len(actual) and all(map(self.agree, expected, actual)):
            return
        partners = self._paired(expected, actual)
        left = {index: None for index in range(len(actual)) if index not in partners}
        unmet = sorted({*range(len(expected))} - {*partners.values()})
        if ordered and not left and not unmet:
            first = next(n for n in range(len(actual)) if not self.agree(expected[n], actual[n]))
            place = next(found for found, wanted in partners.items() if wanted == first)
            yield Difference((*at, first), f"this is {noun} {place + 1}; only the order differs")
        for index in unmet:
            nearest = self._nearest(expected[index], actual, [*left][:CANDIDATES], len(unmet))
            if nearest is None:
                yield Difference((*at, index), f"there is no such {noun}: {shown(expected[index])}")
            else:
                del left[nearest]
                yield from self.differences(expected[index], actual[nearest], (*at, index))
        for index in left:
            yield Difference(at, f"{noun} {index + 1} is not expected: {shown(actual[index])}")

    def _paired(self, expected: Sequence[Any], actual: Sequence[Any]) -> dict[int, int]:
        """From as many actual items as can be to the expected ones that they agree with."""
        partners: dict[int, int] = {}
        alike = defaultdict(list)
        for index in reversed(range(len(actual))):
            alike[self._key(actual[index])].append(index)
        for index, each in enumerate(() if self.named_only else expected):
            if (same := alike.get(self._key(each))) and self.agree(each, actual[same[-1]]):
                partners[same.pop()] = index
        rest = sorted({*range(len(expected))} - {*partners.values()})
        free = [n for n in range(len(actual)) if n not in partners][: len(rest) + CANDIDATES]
        fitting = {e: [n for n in free if self.agree(expected[e], actual[n])] for e in rest}

        def seat(index: int, tried: set[int]) -> bool:
            """An item with a matcher may have to give its partner up to another."""
            for other in sorted(fitting[index], key=partners.__contains__):
                if other not in tried:
                    tried.add(other)
                    if other not in partners or seat(partners[other], tried):
                        partners[other] = index
                        return True
            return False

        for index in rest:
            seat(index, set())
        return partners

    def _key(self, item: Any) -> object:
        if not isinstance(item, dict):
            return _canonical(item)
        kept = {k: v for k, v in item.items() if v is not None or not self.null_if_unnamed}
        return _canonical({k: as_text(v) for k, v in kept.items()} if self.textual else kept)

    def _nearest(
        self, expected: Any, actual: Sequence[Any], left: list[int], rivals: int
    ) -> int | None:
        """The one with the fewest differences, if it has something in common or is the only one."""
        wrong = {
            n: {each.location[:1] for each in self.differences(expected, actual[n])} for n in left
        }
        named = {(key,) for key in expected} if isinstance(expected, dict) else set()
        best = min(left, key=lambda n: (len(wrong[n] & named), len(wrong[n])), default=None)
        if best is None or len(left) == rivals == 1:
            return best
        return best if () not in wrong[best] and named - wrong[best] else None


def _canonical(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((key, _canonical(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_canonical, value))
    if isinstance(value, float):
        return Decimal(repr(value))
    return (bool, value) if isinstance(value, bool) else value

"""A set of records, by partition, offset and time."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

LOWEST, HIGHEST = -(2**63), 2**63 - 1
MAX_BOXES = 256


class Span(NamedTuple):
    """Both ends belong to it."""

    low: int = LOWEST
    high: int = HIGHEST

    def __and__(self, other: "Span") -> "Span":
        return Span(max(self.low, other.low), min(self.high, other.high))

    @property
    def size(self) -> int:
        return max(0, self.high - self.low + 1)

    def holds(self, number: int) -> bool:
        return self.low <= number <= self.high

    def mask(self, numbers: pa.Array) -> pa.Array:
        low, high = (pa.scalar(each, pa.int64()) for each in self)
        return pc.and_(pc.greater_equal(numbers, low), pc.less_equal(numbers, high))


ANY = Span()


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with none that touch."""
    found: list[Span] = []
    for span in sorted(each for each in spans if each.size):
        if found and span.low <= found[-1].high + 1:
            found[-1] = Span(found[-1].low, max(found[-1].high, span.high))
        else:
            found.append(span)
    return found


class Box(NamedTuple):
    partition: Span = ANY
    offset: Span = ANY
    time: Span = ANY
    """In milliseconds. A record without a time is only in `ANY`."""

    def __and__(self, other: "Box") -> "Box":
        return Box(*(mine & theirs for mine, theirs in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Selection:
    """The records that are in any of the boxes. A condition is false for all others."""

    boxes: frozenset[Box]
    exact: bool = True
    """The condition is also true for all of these."""

    @classmethod
    def of(cls, boxes: Iterable[Box], exact: bool = True) -> "Selection":
        filled = frozenset(box for box in boxes if all(span.size for span in box))
        if Box() in filled:
            return cls(frozenset({Box()}), exact)
        if len(filled) <= MAX_BOXES:
            return cls(filled, exact)
        sides = zip(*filled, strict=True)
        hull = (Span(min(side).low, max(span.high for span in side)) for side in sides)
        return cls(frozenset({Box(*hull)}), exact=False)

    def __and__(self, other: "Selection") -> "Selection":
        boxes = (mine & theirs for mine in self.boxes for theirs in other.boxes)
        return Selection.of(boxes, self.exact and other.exact)

    @classmethod
    def any_of(cls, parts: Collection["Selection"]) -> "Selection":
        boxes = (box for part in parts for box in part.boxes)
        return cls.of(boxes, all(part.exact for part in parts))

    @property
    def is_everything(self) -> bool:
        return Box() in self.boxes

    @property
    def needs_times(self) -> bool:
        return any(box.time != ANY for box in self.boxes)

    def within(self, partition: int) -> list[Box]:
        return [box for box in self.boxes if box.partition.holds(partition)]

    def mask(self, partition: int, offsets: pa.Array, times: pa.Array | None) -> pa.Array:
        def inside(box: Box) -> pa.Array:
            found = box.offset.mask(offsets)
            if box.time != ANY:
                found = pc.and_(found, box.time.mask(times).fill_null(False))
            return found

        return reduce(pc.or_, map(inside, self.within(partition)))


EVERYTHING = Selection.of([Box()])
UNKNOWN = Selection.of([Box()], exact=False)

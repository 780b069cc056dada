"""Topic names and filters."""

import re
from collections.abc import Iterable

MAX_BYTES = 65535
SHARED = re.compile(r"\$share/[^/+#]+/(?=.)")
FORBIDDEN = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")
"""Brokers hang up on these."""


def check_text(text: str, what: str) -> None:
    if FORBIDDEN.search(text):
        raise ValueError(f"{what} cannot hold control characters")
    if not 0 < len(text.encode()) <= MAX_BYTES:
        raise ValueError(f"{what} has 1 to {MAX_BYTES:,} bytes")


def check_name(topic: str) -> None:
    check_text(topic, "a topic")
    if "+" in topic or "#" in topic:
        raise ValueError(f"'{topic}' has a wildcard, and a message goes to one topic")


def check_filter(text: str) -> None:
    check_text(text, "a topic")
    if text.startswith("$share/") and not SHARED.match(text):
        raise ValueError(f"'{text}': a shared subscription is $share/<group>/<topic>")
    levels = text.split("/")
    if "#" in text[:-1] or ("#" in text and levels[-1] != "#"):
        raise ValueError(f"'{text}': # must be the whole last level, as in sensors/#")
    if any("+" in level and level != "+" for level in levels):
        raise ValueError(f"'{text}': + must be a whole level, as in sensors/+/state")


def _levels(text: str) -> list[str]:
    shared = SHARED.match(text)
    return text[shared.end() if shared else 0 :].split("/")


def overlap(one: str, other: str) -> bool:
    """Whether some topic matches both filters. A topic is a filter that matches itself."""
    first, second = sorted((_levels(one), _levels(other)), key=len)
    starts = first[0], second[0]
    if any(each.startswith("$") for each in starts) and starts[0] != starts[1]:
        return False  # a wildcard does not stand for the broker's own topics
    for pair in zip(first, second, strict=False):
        if "#" in pair:
            return True
        if "+" not in pair and pair[0] != pair[1]:
            return False
    return second[len(first) :] in ([], ["#"])


def matches(topic: bytes, filters: Iterable[str]) -> bool:
    name = topic.decode(errors="replace")
    return any(overlap(name, each) for each in filters)

"""The failures that users are told about, by what should happen next."""

from collections.abc import Iterable
from difflib import get_close_matches


class HeadraceError(Exception):
    """A failure whose message is all that a user needs: it is shown without a traceback."""


class Invalid(HeadraceError):
    """A flow, a setting or a command is wrong. Each line names a place and a cause."""


class Outage(HeadraceError):
    """Something outside is unavailable. The flow pauses, then resumes from its positions."""


class Halt(HeadraceError):
    """Going on could lose or double rows. The flow stays stopped until a person acts."""


class Failure(HeadraceError):
    """A task did not succeed. Its `retry` decides what happens next."""


def nearest(word: str, choices: Iterable[str]) -> str | None:
    folded = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), folded, n=1, cutoff=0.5)
    return folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    known = sorted(choices)
    if (meant := nearest(word, known)) is not None:
        return f"did you mean '{meant}'?"
    return f"expected one of: {', '.join(known)}" if known else "there are none"

"""Letting go of the positions of files that were cleared away long ago."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...engine.messages import Position
from .versions import Mark, split_stream


def expired(
    positions: Sequence[Mapping[str, Position]],
    trigger: str,
    before: float,
    present: Collection[str],
) -> Iterator[str]:
    """The streams of each file that is gone, and the old versions of one that comes again."""

    def is_old(position: Position) -> bool:
        mark = Mark.of(position) if position.mark else None
        return bool(mark and mark.done and mark.cleared_by == trigger and mark.loaded < before)

    versions: dict[str, dict[int, str]] = {}
    for stream in {stream for own in positions for stream in own}:
        if parts := split_stream(stream):
            versions.setdefault(parts[0], {})[parts[1]] = stream
    for subject, streams in versions.items():
        ordered = [streams[number] for number in sorted(streams)]
        for place in reversed(range(len(ordered) - (subject in present))):
            if all(is_old(own[ordered[place]]) for own in positions if ordered[place] in own):
                yield from ordered[: place + 1]
                break

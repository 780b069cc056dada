"""What the sinks' positions say of a file, without reading it."""

from collections.abc import Sequence

from ...engine.contracts import Feed
from .folder import Found
from .versions import ends, split_stream, stream_name

FIRST = (1,)


class Known:
    """It keeps next to nothing beside the positions, since most files have one version."""

    def __init__(self, feed: Feed) -> None:
        self._positions = list(feed.positions().values())
        self._generations: dict[str, list[int]] = {}
        """In order, for the files that have had several."""
        for stream in {s for own in self._positions for s in own if not s.endswith("@1")}:
            if parts := split_stream(stream):
                self._generations.setdefault(parts[0], [*FIRST]).append(parts[1])
        for numbers in self._generations.values():
            numbers.sort()

    def generations(self, file: Found) -> Sequence[int]:
        """Each that a sink may have."""
        return self._generations.get(file.subject, FIRST)

    def add(self, file: Found, generation: int) -> None:
        if generation not in (known := self.generations(file)):
            self._generations[file.subject] = [*known, generation]

    def previous(self, file: Found, generation: int) -> int:
        return max((each for each in self.generations(file) if each < generation), default=0)

    def latest_stream(self, file: Found) -> str:
        return stream_name(file.subject, self.generations(file)[-1])

    def is_loaded(self, file: Found) -> bool:
        """Every sink has committed all of a file with this stamp."""
        stream = self.latest_stream(file)
        return all(ends(own.get(stream), file.stamp) for own in self._positions)

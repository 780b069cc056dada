"""The `json` sink."""

from typing import TYPE_CHECKING

from ...connections.file_sinks import FileSink
from ...engine.contracts import Context

if TYPE_CHECKING:
    from .encoding import JsonEncoding


class JsonSink(FileSink):
    """Writes rows as JSON Lines, to a file or a series of them. A `.gz` name is gzipped."""

    def encoding(self, context: Context) -> "JsonEncoding":
        from .encoding import JsonEncoding

        return JsonEncoding()

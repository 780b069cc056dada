"""The `file` source."""

import glob
import os
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config.errors import Failure
from ..config.expressions import ExpressionError, template
from ..config.expressions.path import to_path
from ..config.expressions.pieces import joined, only_scalars
from ..config.inputs import FILE_SCHEME
from ..engine.contracts import BadData, Block, Context, Fetcher, Source
from ..engine.threads import in_thread, iterate_in_thread
from ..formats.files import blame_file, printable_name
from ..formats.options import ReadOptions, Unreadable
from ..formats.reader import read_file
from ..state.files import Files


class FileSource(Source, ReadOptions):
    """Reads a file, or all that match a pattern, for each event."""

    templates = frozenset({"path"})

    path: str
    """A path, a glob, or the URI of a run's file. Any other value from the event can only be
    part of one name."""

    @asynccontextmanager
    async def open(self, context: Context) -> AsyncIterator[Fetcher]:
        yield _Files(self, context.root, Files(context.store.folder))


@dataclass(frozen=True)
class _Files:
    source: FileSource
    root: Path
    stored: Files

    async def read(self, variables: Mapping[str, Any], cursor: str) -> AsyncGenerator[Block, None]:
        pattern = await in_thread(self._pattern, variables)
        if not (paths := await in_thread(self._matches, pattern)):
            raise BadData(f"no file matches {pattern}")
        for relative in paths:
            path, name = self.root / relative, printable_name(relative)
            try:
                with path.open("rb") as file:
                    async for part in iterate_in_thread(read_file(file, path, self.source)):
                        yield Block(part.decoder, part.records, f"{name}:", part.lines)
            except Unreadable as error:
                raise BadData(f"{name}, {error}") from None
            except OSError as error:
                raise BadData(f"{name}: {blame_file(name, error)}") from None

    def _pattern(self, variables: Mapping[str, Any]) -> str:
        try:
            pieces = only_scalars(template(self.source.path).pieces(variables))
            if (uri := joined(pieces)).startswith(FILE_SCHEME):
                return glob.escape(os.path.relpath(self.stored.find(uri), self.root))
            # An input comes from whoever runs the flow, so it may be a whole path.
            pieces = [piece._replace(trusted=not piece.is_from_event) for piece in pieces]
            return to_path(pieces, pattern=True)
        except (ExpressionError, Failure) as error:
            raise BadData(str(error)) from None

    def _matches(self, pattern: str) -> list[str]:
        found = set(glob.iglob(pattern, root_dir=self.root, recursive=True))
        return sorted(each for each in found if os.path.isfile(self.root / each))

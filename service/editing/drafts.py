"""Reading a text that is not saved, as the service would read its file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from ...config.document import MAX_FILE_BYTES, Document, Location
from ...config.errors import Invalid
from ...pyflows import sources
from ..project import Project, outline_of


class Draft(Document):
    """Its places have columns too: `name:line:from-to`."""

    def __init__(self, text: str, name: str) -> None:
        if len(text.encode()) > MAX_FILE_BYTES:
            raise Invalid(f"{name}:1: the file is larger than {MAX_FILE_BYTES >> 10} KiB")
        self._columns: dict[Location, tuple[int, int]] = {}
        text = text.removeprefix("\ufeff")
        super().__init__(text.replace("\t", " ") if name.endswith(".json") else text, name)

    def _convert(self, node: yaml.Node, location: Location) -> object:
        self._columns.setdefault(location, _columns(node, node))
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                self._columns[*location, key.value] = _columns(key, value)
        return super()._convert(node, location)

    def place(self, location: Sequence[str | int]) -> str:
        found: Location = ()
        for step in location:
            found = (*found, step) if (*found, step) in self._columns else found
        start, end = self._columns.get(found, (0, 0))
        return f"{super().place(location)}:{start + 1}-{end + 1}"


def _columns(first: yaml.Node, last: yaml.Node) -> tuple[int, int]:
    """The end is -1 if it lies in another line."""
    start, end = first.start_mark, last.end_mark
    return start.column, end.column if end.line == start.line else -1


def name_in(text: str, file: str) -> str | None:
    """The flow's, if the text tells it without being run."""
    if file.endswith(".py"):
        return python_source(text).name
    with suppress(Invalid):
        if outline := outline_of(Draft(text, file).data):
            return outline.name
    return None


def python_source(text: str) -> sources.Source:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "draft.py")).write_bytes(text.encode())
        return sources.read(path)


def read_draft(
    project: Project, name: str, text: str, helpers: Mapping[str, str] | None = None
) -> Document:
    """A Python flow is run, in a worker, beside these helpers and those of the project."""
    if not name.endswith(".py"):
        return Draft(text, name)
    from ...pyflows.describing import describe

    with TemporaryDirectory() as temporary:
        root = Path(temporary)
        saved = {project.name_of(each): each for each in (project.root / "flows").rglob("*.py")}
        given = {**(helpers or {}), name: text}
        try:
            for each in {*saved, *given}:
                (root / each).parent.mkdir(parents=True, exist_ok=True)
                if each in given:
                    (root / each).write_bytes(given[each].encode())
                else:
                    (root / each).symlink_to(saved[each])
        except OSError as error:
            raise Invalid(f"{name}:1: its helpers cannot be laid out: {error.strerror}") from None
        try:
            document = describe(root / name, root / "flows", project.root)
        except Invalid as error:
            raise Invalid(str(error).replace(f"{root}/", "")) from None
    document.name = name
    return document

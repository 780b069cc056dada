"""The connections as they are written just now. A wrong one hides no other."""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import ValidationError

from ...config.connection import Connection
from ...config.document import MAX_FILE_BYTES, Document
from ...config.duckdb import DuckDbFile
from ...config.errors import Invalid, suggest
from ...config.expressions import missing_secret
from ...config.model import Loading, explain
from ...config.remotes import S3Connection
from ...config.secrets import presentable, stored_versions
from ...config.settings import SETTINGS_FILE, AnyConnection, Settings
from ...connections.probing import Step, kind_of, probe
from ..api.operation import Conflict, NotFound
from ..editable import Editable
from ..masking import Masks
from ..project import Project
from .splicing import spliced
from .usage import secrets_in

SECTION = "connections"
BOM = "\ufeff"


class Entry(NamedTuple):
    name: str
    written: Any
    connection: AnyConnection | None
    """None if there is a `problem`. It has a stand-in for each secret that is `unset`."""
    unset: list[str]
    problem: str | None

    @classmethod
    def of(cls, root: Path, name: str, written: Any) -> Self:
        unset: set[str] = set()
        try:
            loading = Loading(root, {}, unset)
            settings = Settings.model_validate({SECTION: {"url": written}}, context=loading)
        except ValidationError as error:
            return cls(name, written, None, sorted(unset), presentable(explain(error)))
        return cls(name, written, settings.connections["url"], sorted(unset), None)

    @property
    def kind(self) -> str:
        return kind_of(self.connection) if self.connection else ""

    @property
    def address(self) -> str:
        if self.connection is None or self.unset:
            return ""
        return presentable(_address_of(self.connection))

    async def test(self, seconds: float) -> list[Step]:
        if self.connection is None:
            return [Step("settings", "", False, self.problem or "")]
        if self.unset:
            return [Step("secrets", "", False, missing_secret(name)) for name in self.unset]
        return await probe(self.connection, seconds)


def _address_of(connection: AnyConnection) -> str:
    """A URL without the password."""
    if isinstance(connection, DuckDbFile):
        return connection.url
    if isinstance(connection, Connection):
        user, database = connection.login[0], connection.database
        scheme = connection.url.partition(":")[0]
        return f"{scheme}://{user and f'{user}@'}{connection}{database and f'/{database}'}"
    url = connection.url_of(connection.folder) if connection.folder else str(connection)
    elsewhere = isinstance(connection, S3Connection) and connection.endpoint
    return f"{url} at {elsewhere}" if elsewhere else url


class SettingsFile:
    """Making one blocks, and raises `Invalid` if the file is too broken to have entries."""

    def __init__(self, project: Project) -> None:
        self.root, self._state_folder = project.root, project.state_folder
        path = self.root / SETTINGS_FILE
        document = Document(path if path.exists() else "", SETTINGS_FILE)
        self._text = document.text
        self._data = document.data or {}
        if not isinstance(self._data, dict):
            raise Invalid(f"{SETTINGS_FILE}:1: expected keys and values")
        if not isinstance(written := self._data.get(SECTION) or {}, dict):
            raise Invalid(f"{document.place([SECTION])}: expected a name for each connection")
        self.entries = {name: Entry.of(self.root, name, each) for name, each in written.items()}
        self.secrets = secrets_in(self._data)

    @cached_property
    def _masks(self) -> Masks:
        """Only when needed, as a command that lists or tests must not write its key."""
        return Masks(self._state_folder)

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            advice = suggest(name, self.entries)
            raise NotFound(f"{SETTINGS_FILE} has no connection '{name}'; {advice}")
        return self.entries[name]

    def version_of(self, entry: Entry) -> str:
        """It changes with the entry and its stored secrets, and not with the rest of the file."""
        stored = stored_versions()
        state = entry.written, [stored.get(name) for name in sorted(secrets_in(entry.written))]
        return self._masks.version(ascii(state).encode())

    def secrets_beside(self, name: str) -> frozenset[str]:
        """Those that the rest of the file names."""
        return secrets_in(self._with(name, None))

    def changed(self, name: str, written: Any) -> str:
        """The text with this entry, or for None without it."""
        text = spliced(self._text, self._with(name, written), SETTINGS_FILE)
        if len((BOM + text).encode()) > MAX_FILE_BYTES:
            raise Invalid(f"{SETTINGS_FILE} would be larger than {MAX_FILE_BYTES >> 10} KiB")
        return text

    def write(self, text: str) -> None:
        file = Editable(self.root / SETTINGS_FILE, SETTINGS_FILE, self._masks)
        now, version = file.read() or ("", None)
        if now.removeprefix(BOM) != self._text:
            raise Conflict(f"{SETTINGS_FILE} has been changed since it was read")
        file.write(BOM * now.startswith(BOM) + text, version)

    def _with(self, name: str, written: Any) -> dict[str, Any]:
        section = {key: each.written for key, each in self.entries.items()} | {name: written}
        if written is None:
            del section[name]
        return dict(self._data) | {SECTION: section}

"""Adding, changing and deleting an entry, with the secrets that are its own. All of it blocks."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import count
from threading import Lock
from typing import Any

from ...config.document import Location
from ...config.errors import HeadraceError, Invalid
from ...config.flow import Flow
from ...config.model import Loading, validate
from ...config.secrets import on_trial, source_of
from ...state import secrets
from ..api.operation import Conflict
from ..project import Project
from .drafts import Password, draft_of, exposures
from .entries import Entry, SettingsFile
from .forms import REFERENCE, Keys, leaves, mapped, unfolded
from .usage import Usage, secrets_in, usages

changing = Lock()
"""Held for each change of a connection or a secret."""


def save(project: Project, name: str, keys: Keys, version: str | None) -> None:
    """Without a version, the connection is new."""
    with changing, on_trial():
        file, flows = SettingsFile(project), usages(project)
        if version is None and name in file.entries:
            raise Conflict(f"there is a connection '{name}' already")
        saved = None if version is None else _expected(file, name, version)
        draft = draft_of(file, name, keys, saved)
        if draft.unset:
            raise Invalid(f"the secret {draft.unset[0]} is not set; type its value in its place")
        if saved:
            _refuse_to_break(project, file, draft, [f for f in flows if name in f.connections])
        shared = file.secrets_beside(name).union(*(each.secrets for each in flows))
        written, passwords = _with_references(draft, saved, shared)
        text = file.changed(name, _as_written(written, saved))

        # Until the file is replaced, nothing that the earlier entry reads may change.
        new = [each for each in passwords if source_of(each) is None]
        try:
            for each in new:
                secrets.store(project.root, each, passwords[each])
            file.write(text)
        except BaseException:
            _remove(project, new)
            raise
        for each in passwords.keys() - new:
            secrets.store(project.root, each, passwords[each])
        if saved:
            _remove(project, _own_secrets(saved, shared | secrets_in(written)))


def delete(project: Project, name: str, version: str | None) -> None:
    with changing:
        file, flows = SettingsFile(project), usages(project)
        saved = file.entry(name) if version is None else _expected(file, name, version)
        if users := [each.flow for each in flows if each.has_connection(name)]:
            raise Conflict(f"the connection '{name}' is used by {listed(users)}")
        shared = file.secrets_beside(name).union(*(each.secrets for each in flows))
        file.write(file.changed(name, None))
        _remove(project, _own_secrets(saved, shared))


def listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + f" and {len(names) - 10} more" * (len(names) > 10)


def _expected(file: SettingsFile, name: str, version: str) -> Entry:
    if file.version_of(saved := file.entry(name)) != version:
        raise Conflict(f"the connection '{name}' has been changed since it was read")
    return saved


def _refuse_to_break(
    project: Project, file: SettingsFile, draft: Entry, flows: list[Usage]
) -> None:
    known = {name: each.connection for name, each in file.entries.items() if each.connection}
    before = Loading(project.root, known, set())
    after = replace(before, connections=known | {draft.name: draft.connection})
    for each in flows:
        try:
            validate(Flow, document := project.read(each.path), before)
        except Invalid:
            continue
        try:
            validate(Flow, document, after)
        except Invalid as error:
            raise Invalid(f"the flow '{each.flow}' would no longer be valid:\n{error}") from None


def _with_references(
    draft: Entry, saved: Entry | None, shared: frozenset[str]
) -> tuple[Keys, dict[str, str]]:
    """The keys with a reference for each password, and those passwords by their new names.

    A secret keeps its name if only this entry has it, and it goes to the same servers. Otherwise
    the earlier entry, which runs until the reload, could send the new password to the old server.
    """
    before = dict(leaves(unfolded(saved.written))) if saved else {}
    hosts = [{host for _, host in exposures(each and each.connection)} for each in (saved, draft)]
    taken = shared | secrets_in(draft.written)
    passwords: dict[str, str] = {}

    def name_for(location: Location) -> str:
        if found := REFERENCE.fullmatch(str(before.get(location))):
            source, is_own = source_of(found[2]), found[2] not in {*taken, *passwords}
            if is_own and source in ("stored", None) and hosts[0] == hosts[1]:
                return found[2]
        stem = _capitals(draft.name, *(step for step in location if step != "properties"))[:190]
        names = (f"{stem}_{n}" if n > 1 else stem for n in count(1))
        used = {*taken, *passwords, *secrets_in([*before.values()])}
        return next(each for each in names if each not in used and source_of(each) is None)

    def referring(location: Location, value: Any) -> Any:
        if not isinstance(value, Password):
            return value
        passwords[name := name_for(location)] = str(value)
        return f"{{{{ secret('{name}') }}}}"

    return mapped(draft.written, referring), passwords


def _capitals(*parts: str | int) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", "_".join(map(str, parts)))
    return re.sub(r"[^A-Z0-9]+", "_", words.upper())


def _as_written(keys: Keys, saved: Entry | None) -> Any:
    """What has not changed keeps the form that its author gave it."""
    before = unfolded(saved.written) if saved else {}
    if saved and keys == before:
        return saved.written
    if saved and isinstance(saved.written, dict):
        parts = {"properties", "schemaRegistry"} & keys.keys() & saved.written.keys()
        keys = keys | {key: saved.written[key] for key in parts if keys[key] == before.get(key)}
    return keys["url"] if keys.keys() == {"url"} else keys


def _own_secrets(entry: Entry, needed: frozenset[str]) -> list[str]:
    """Those that saving it has stored, as far as their names tell."""
    names = secrets_in(entry.written) - needed
    return [each for each in names if each.startswith(_capitals(entry.name, ""))]


def _remove(project: Project, names: list[str]) -> None:
    for name in names:
        with suppress(HeadraceError):  # one that is left over does no harm
            secrets.remove(project.root, name)

"""Filling a run's values into stages, so that in SQL, a path or a URL they stay values."""

import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from ...config.connection import SCHEMES
from ...config.document import Location
from ...config.errors import Failure
from ...config.expressions import ExpressionError, Piece, Rendered, is_template, template
from ...config.expressions.path import to_path
from ...config.expressions.pieces import joined, only_scalars
from ...config.expressions.sql import to_duckdb, to_sql
from ...config.expressions.sql_tokens import DIALECTS, MYSQL, Dialect
from ...config.inputs import FILE_SCHEME
from ...config.model import UNSET_SECRET, Loading, explain_error, refuse, templates_in
from ...config.plugins import Plugin, build, stage_model, with_defaults
from ...state.files import Files

Stage = dict[str, Any]
Render = Callable[[Location, str], Any]
"""From a template, and its place in its stage."""

SECRET = r"secret\(\s*(['\"])\w+\1\s*\)"
SETTING = r"(?:vars|envs|flow)(?:\.\w+)+"
PER_RUN = frozenset({"trigger", "outputs", "execution", "tasks", "labels", "error"})
FIXED_KEYS = ("id", "type", "function")


def complete(value: Any, loading: Loading) -> Any:
    """A list of stages with the flow's `pluginDefaults`, in branches too."""
    if isinstance(value, list):
        return [complete(item, loading) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("type"), str):
        value = with_defaults("stage", value, loading)
    return value | {k: complete(value[k], loading) for k in ("branches", "pipeline") if k in value}


def as_rendered(loading: Loading) -> Loading:
    return replace(loading, expressions="rendered", defaults=())


def is_constant(value: Any, secrets_only: bool = False) -> bool:
    """Whether it renders the same in every run."""
    known = rf"\{{\{{\s*(?:{SECRET if secrets_only else f'{SECRET}|{SETTING}'})\s*\}}\}}"
    return not any(is_template(re.sub(known, "", source)) for _, source in templates_in(value))


def paths_in(value: Any) -> set[tuple[Any, ...]]:
    parsed = [template(source) for _, source in templates_in(value)]
    return {tuple(path) for each in parsed for path in each.paths | each.optional_paths}


def varying_in(stage: Stage) -> set[str]:
    return {str(path[0]) for path in paths_in(stage)} & PER_RUN


def _each(value: Any, render: Render, at: Location = ()) -> Any:
    if isinstance(value, list):
        return [_each(item, render, (*at, index)) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {key: _each(item, render, (*at, key)) for key, item in value.items()}
    return render(at, value) if isinstance(value, str) and is_template(value) else value


def _rendered(stage: Stage, render: Render) -> Stage:
    """Without the keys that a source renders itself, or a sink for each record."""
    own = (stage_model(stage) or Plugin).templates
    if not any(path[0] == "row" for path in paths_in(stage.get("table"))):
        own -= {"table"}
    return {k: v if k in own else _each(v, render, (k,)) for k, v in stage.items()}


def _to_connection(pieces: Sequence[Piece]) -> str:
    if len(pieces) == 1:
        return joined(pieces)
    return "".join(each.text if each.trusted else quote(each.text, safe="") for each in pieces)


def _to_path_or_url(pieces: Sequence[Piece]) -> str:
    """In a URL, a value can be neither a part of another login nor the way to the home folder."""
    text = ""
    for piece in pieces:
        if not piece.trusted and re.fullmatch(r"\w+://[^/]*", text):
            text += quote(piece.text, safe="")
        elif not piece.trusted and piece.text == "~" and re.fullmatch(r"\w+://[^/]*/", text):
            raise ExpressionError("'~' cannot be the first folder of a URL")
        else:
            text += to_path([piece])
    return text


def _is_lookup(at: Location) -> bool:
    return "lookups" in at[-3:-1]


def _is_lookups_query(at: Location) -> bool:
    return at[-1] == "query" and _is_lookup(at) and at[-2] != "lookups"


def _dialect(stage: Stage, at: Location, render: Render, named: Mapping[str, Any]) -> Dialect:
    """Of the connection beside a lookup's query. One that is wrong is refused later."""
    lookup: Any = stage
    for step in at[:-1]:
        lookup = lookup[step]
    given = _each(lookup.get("connection"), render, (*at[:-1], "connection"))
    if isinstance(given, str) and given in named:
        return DIALECTS.get(getattr(named[given], "kind", ""), MYSQL)
    url = given.get("url") if isinstance(given, dict) else given
    scheme = str(url).partition(":")[0].strip().lower()
    return DIALECTS.get(SCHEMES.get(scheme, scheme), MYSQL)


def _put_together(at: Location, pieces: list[Piece]) -> str:
    if at[-1] == "path" or at[-2:-1] == ("lookups",):
        return _to_path_or_url(only_scalars(pieces))
    if at[-1] in ("query", "when", "check"):
        return to_duckdb(pieces)
    if at[-1] in ("connection", "url"):
        return _to_connection(only_scalars(pieces))
    return joined(only_scalars(pieces) if at[-1] == "table" else pieces)


def fill(
    stage: Stage,
    variables: Mapping[str, Any],
    loading: Loading,
    files: Files | None = None,
    earlier: MutableMapping[str, str] | None = None,
) -> Stage:
    """What is in `earlier` comes out as it did then, and the rest is added to it. It blocks."""
    known = {} if earlier is None else earlier

    def render(at: Location, source: str) -> Rendered:
        if (key := f"{at}: {source}") in known:
            return Rendered(known[key])
        try:
            pieces = template(source).pieces(variables)
            if files and _is_lookup(at) and joined(pieces).startswith(FILE_SCHEME):
                text = str(files.find(joined(pieces)))
            elif _is_lookups_query(at):
                dialect = _dialect(stage, at, render, loading.connections)
                text = to_sql(pieces, names=False, dialect=dialect)
            else:
                text = _put_together(at, pieces)
        except ExpressionError as error:
            raise Failure(f"{stage.get('id', stage['type'])}: {at[-1]}: {error}") from None
        if not is_constant(source):
            known[key] = text
        return Rendered(text)

    return _rendered(stage, render)


def sample(stage: Stage, loading: Loading, place: Location) -> Plugin | None:
    """The stage with stand-ins for the run's values. None if it cannot be built from those."""
    unknown: list[Location] = []

    def stand_in(at: Location, source: str) -> str:
        if at[-1] in FIXED_KEYS:
            refuse(f"'{at[-1]}' cannot be an expression", *place, *at)
        if is_constant(source, secrets_only=True):
            return source
        unknown.append(at)
        pieces = template(source).sample()
        if at[-1] == "connection" and len(pieces) == 1:
            return Rendered(UNSET_SECRET)
        try:
            return Rendered(_put_together(at, pieces))
        except ExpressionError:
            return Rendered(joined(pieces))

    attempt = partial(build, "stage", loading=replace(loading, expressions="now", defaults=()))
    filled = _rendered(stage, stand_in)
    try:
        return attempt(filled)
    except ValidationError as raised:
        errors = raised.errors()
    for error in errors:
        at = error["loc"]
        if not any(at[: len(each)] == each[: len(at)] for each in unknown):
            refuse(explain_error(error), *place, *at)
        if error["msg"].startswith("unknown key"):
            refuse(error["msg"], *place, *at)
    doubtful = {error["loc"][:1] for error in errors}
    with suppress(ValidationError):
        return attempt({key: value for key, value in filled.items() if (key,) not in doubtful})
    return None

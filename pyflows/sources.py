"""What a Python file tells without being run."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from ..config.flow import flow_name

MAX_FILE_BYTES = 512 << 10


class Source(NamedTuple):
    text: str
    problem: str | None = None
    """A line's number and a cause."""
    is_flow: bool = True
    """One that cannot be read counts as a flow, so that its problem is shown."""
    name: str | None = None
    """The flow's, if it is written out."""
    imports: frozenset[tuple[int, str]] = frozenset()
    """Each with its number of leading dots. `from a import b` gives `a.b`."""


def version(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ctime_ns, status.st_size, status.st_ino


def read(path: Path) -> Source:
    try:
        return _read(path, version(path))
    except OSError as error:
        return Source("", f"1: cannot read the file: {error.strerror}")


def with_helpers(path: Path, folder: Path) -> dict[Path, Source]:
    """The file, and those in the folder that it imports, directly or not."""
    found, due = {}, [path]
    while due:
        if (file := due.pop()) not in found:
            found[file] = read(file)
            due += _imported(file, found[file], folder)
    return dict(sorted(found.items()))


def _imported(file: Path, source: Source, folder: Path) -> Iterator[Path]:
    for level, name in source.imports:
        if level > len(file.relative_to(folder).parts):
            continue
        here = file.parents[level - 1] if level else folder
        parts = here.relative_to(folder).parts + tuple(name.split("."))
        for count in range(1, len(parts) + 1):
            stem = folder.joinpath(*parts[:count])
            yield from filter(Path.is_file, [stem / "__init__.py", Path(f"{stem}.py")])
            if not stem.is_dir():
                break


@lru_cache(maxsize=4096)
def _read(path: Path, version: tuple[int, int, int]) -> Source:
    if version[1] > MAX_FILE_BYTES:
        return Source("", f"1: the file is larger than {MAX_FILE_BYTES >> 10} KiB")
    try:
        text = decode_source(path.read_bytes())
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError as error:
        return Source("", f"{error.lineno or 1}: SyntaxError: {error.msg}")
    except (ValueError, RecursionError, MemoryError) as error:
        return Source("", f"1: Python cannot read this: {error}")
    imports, spellings = set(), {"headrace.flow"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {(0, each.name) for each in node.names}
            spellings |= {f"{each.asname}.flow" for each in node.names if each.name == "headrace"}
        elif isinstance(node, ast.ImportFrom):
            names = {".".join(filter(None, [node.module, e.name])): e.asname for e in node.names}
            imports |= {(node.level, name) for name in names}
            if ours := [names[name] for name in names if name.rpartition(".")[2] in ("flow", "*")]:
                spellings |= {alias or "flow" for alias in ours}
    uses = [*_flows(tree, spellings)]
    return Source(text, None, bool(uses), uses[0] if uses else None, frozenset(imports))


def _flows(node: ast.AST, spellings: set[str]) -> Iterator[str | None]:
    """The name of each flow that is made when the file is imported, or None if it is computed."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        for decorator in node.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            if _spelled(call.func) in spellings:
                yield _name(node.name, call)
    elif isinstance(node, ast.Call) and _spelled(node.func) in spellings:
        yield None
    elif isinstance(node, ast.Module | ast.stmt):
        for child in ast.iter_child_nodes(node):
            yield from _flows(child, spellings)


def _spelled(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _name(function: str, call: ast.Call) -> str | None:
    given = {each.arg: each.value for each in call.keywords}
    with suppress(ValueError, TypeError):
        keys = {key: ast.literal_eval(given[key]) for key in given.keys() & {"id", "namespace"}}
        if None not in given:
            return flow_name(keys.get("namespace"), keys.get("id") or function)
    return None

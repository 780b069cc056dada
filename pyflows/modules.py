"""Importing a flow from the sources in its revision, and naming places in them."""

import linecache
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NamedTuple

from ..config.errors import HeadraceError

MAIN = "__flow__"
"""The flow's own module. Its file may then have any name, such as `email.py`."""
OURS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen ", "<string>")
"""How the names of the files start that a user's traceback leaves out."""


class Code(NamedTuple):
    folder: str
    """Where imports start, as the project calls it."""
    main: str
    sources: dict[str, str]
    """The flow's file and its helpers, by their paths in the folder."""

    def name(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, path))


class Problem(NamedTuple):
    place: str
    message: str
    traceback: str = ""


class _Importer:
    def __init__(self, code: Code) -> None:
        self.code, self.root = code, os.getcwd()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        stem, sources = name.replace(".", "/"), self.code.sources
        if path:  # it is in an installed package
            return None
        if f"{stem}.py" in sources:
            return ModuleSpec(name, self, origin=f"{stem}.py")  # type: ignore[arg-type]
        if any(each.startswith(f"{stem}/") for each in sources):
            origin = f"{stem}/__init__.py"
            return ModuleSpec(name, self, origin=origin, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        self.execute(module, module.__spec__.origin)

    def execute(self, module: ModuleType, path: str) -> None:
        name, source = self.code.name(path), self.code.sources.get(path, "")
        module.__file__ = os.path.join(self.root, name)
        # Tracebacks then quote this revision, whatever has become of the file.
        linecache.cache[name] = len(source), None, [f"{e}\n" for e in source.split("\n")], name
        _names.append(name)
        exec(compile(source, name, "exec", dont_inherit=True), module.__dict__)


_names: list[str] = []
"""Of the user's files that have been imported. The flow's own is the first."""


def load(code: Code) -> ModuleType:
    importer = _Importer(code)
    sys.meta_path.append(importer)  # last, so that a user's csv.py cannot shadow a library
    module = sys.modules[MAIN] = ModuleType(MAIN)
    module.__package__ = os.path.dirname(code.main).replace("/", ".")
    importer.execute(module, code.main)
    return module


def current_line() -> int:
    """Where the flow's own file has got to."""
    frames = traceback.walk_stack(sys._getframe())
    return next((line for frame, line in frames if frame.f_code.co_filename in _names[:1]), 1)


def problem_of(error: BaseException) -> Problem:
    """An exception, with the last of the user's lines that led to it and none of ours."""
    told = traceback.TracebackException.from_exception(error)
    places = [f"{each.filename}:{each.lineno}" for each in told.stack if each.filename in _names]
    for each in _chain(told):
        first = next((n for n, frame in enumerate(each.stack) if frame.filename in _names), 0)
        each.stack[:] = [f for f in each.stack[first:] if not f.filename.startswith(OURS)]
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    if isinstance(error, SyntaxError) and error.filename in _names:
        places.append(f"{error.filename}:{error.lineno or 1}")
    if not isinstance(error, HeadraceError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return Problem(places[-1] if places else "", text, "".join(told.format()) if places else "")


def _chain(told: traceback.TracebackException) -> Iterator[traceback.TracebackException]:
    yield told
    for each in filter(None, (told.__cause__, told.__context__, *(told.exceptions or ()))):
        yield from _chain(each)

"""All that the pages and the commands can do.

An operation is one function, from a model to a model. That declaration gives its route, its part
of the OpenAPI document, who may call it, its line in the record of activity, and its client.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .operation import Operation

PREFIX = "/api/v1"


@cache
def all_operations() -> "list[Operation[Any, Any]]":
    """Those of every module in `operations/`."""
    from . import operations as package
    from .operation import Operation

    names = (f"{package.__name__}.{each.name}" for each in iter_modules(package.__path__))
    members = (each for name in names for each in vars(import_module(name)).values())
    return list(dict.fromkeys(each for each in members if isinstance(each, Operation)))

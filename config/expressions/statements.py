"""A template's text and tags as closures that add pieces to a list."""

from collections.abc import Callable, Mapping
from typing import Any

from .analysis import origins
from .emission import emitter
from .errors import ExpressionError, quoted
from .evaluation import evaluator
from .limits import check_items, check_length
from .nodes import Body, For, If, Node, Print, Set, Statement
from .operators import truth
from .pieces import Piece, literal
from .scope import Binding, Scope
from .values import kind_of

Run = Callable[[Scope, list[Piece]], object]
LOOP = frozenset({"loop"})


def located(error: ExpressionError | RecursionError, node: Node) -> ExpressionError:
    """The error, with the expression that it is about."""
    source = quoted(node.source)
    if isinstance(error, RecursionError):
        return ExpressionError(f"cannot evaluate {{{{ {source} }}}}: it is nested too deeply")
    if str(error).startswith(f"{source} "):
        return error
    return type(error)(f"cannot evaluate {{{{ {source} }}}}: {error}")


def _locating(action: Callable[..., Any], node: Node) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        try:
            return action(*arguments)
        except (ExpressionError, RecursionError) as error:
            raise located(error, node) from None

    return run


def runner(body: Body) -> Run:
    statements = [_statement(statement) for statement in body]
    if len(statements) == 1:
        return statements[0]

    def run(scope: Scope, out: list[Piece]) -> None:
        for statement in statements:
            statement(scope, out)

    return run


def _statement(statement: Statement) -> Run:
    if isinstance(statement, str):
        piece = literal(statement)
        return lambda scope, out: out.append(piece)
    if isinstance(statement, Print):
        return _locating(emitter(statement.expression), statement.expression)
    if isinstance(statement, Set):
        return _set(statement)
    return _if(statement) if isinstance(statement, If) else _for(statement)


def _set(statement: Set) -> Run:
    emit = _locating(emitter(statement.expression), statement.expression)

    def run(scope: Scope, out: list[Piece]) -> None:
        pieces: list[Piece] = []
        value = emit(scope, pieces)
        check_items(len(pieces))
        names = frozenset().union(*(piece.origins for piece in pieces))
        scope.bound[statement.name] = Binding(value, names, pieces)

    return run


def _condition(node: Node) -> Callable[[Scope], bool]:
    evaluate = evaluator(node)
    return _locating(lambda scope: truth(evaluate(scope)), node)


def _if(statement: If) -> Run:
    branches = [(_condition(test), runner(body)) for test, body in statement.branches]
    otherwise = runner(statement.otherwise)

    def run(scope: Scope, out: list[Piece]) -> None:
        next((body for holds, body in branches if holds(scope)), otherwise)(scope, out)

    return run


def _items(value: Any, scope: Scope) -> list[Any]:
    if value is None:
        return []
    if not isinstance(value, list | Mapping):
        raise ExpressionError(f"for needs a list or a map, not {kind_of(value)}")
    scope.spend(len(value))
    if isinstance(value, Mapping):
        return [{"key": key, "value": item} for key, item in value.items()]
    return value


def _for(statement: For) -> Run:
    evaluate, names = evaluator(statement.items), origins(statement.items)
    items_of = _locating(lambda scope: _items(evaluate(scope), scope), statement.items)
    body, otherwise = runner(statement.body), runner(statement.otherwise)

    def run(scope: Scope, out: list[Piece]) -> None:
        if not (items := items_of(scope)):
            otherwise(scope, out)
            return
        bound, sources, last, length = scope.bound, scope.origins(names), len(items) - 1, 0
        hidden = {name: bound[name] for name in (statement.name, "loop") if name in bound}
        for index, item in enumerate(items):
            loop = {
                "index": index,
                "revindex": last - index,
                "length": last + 1,
                "first": index == 0,
                "last": index == last,
            }
            bound["loop"], bound[statement.name] = Binding(loop, LOOP), Binding(item, sources)
            start = len(out)
            body(scope, out)
            check_length(length := length + sum([len(piece.text) for piece in out[start:]]))
        del bound["loop"]
        bound.pop(statement.name, None)
        bound.update(hidden)

    return run

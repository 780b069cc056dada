"""Expressions as closures that give their value and also add its pieces to a list."""

from collections.abc import Callable
from typing import Any

from .analysis import argument, call_name, origins
from .errors import ExpressionError, Undefined
from .evaluation import applier, evaluator, fallback_test
from .limits import MAX_RENDER_DEPTH, check_length
from .nodes import Node
from .operators import add, chooses_first, concatenate, truth
from .parser import is_template
from .pieces import OWN_FILE, Piece, joined
from .scope import Scope
from .values import as_text, map_texts

Emit = Callable[[Scope, list[Piece]], Any]
ENCODINGS = {"urlencode": "url", "toJson": "json", "json": "json", "escapeChar": None}
HOLD_TEMPLATES = frozenset({"vars", "globals", OWN_FILE})


def emitter(node: Node) -> Emit:
    if node.kind == "~":
        parts = [emitter(operand) for operand in node.operands]
        return lambda scope, out: concatenate([part(scope, out) for part in parts])
    if node.kind == "?":
        test, (chosen, other) = evaluator(node.operands[0]), map(emitter, node.operands[1:])
        return lambda scope, out: (chosen if chooses_first(test(scope)) else other)(scope, out)
    if node.kind == "+":
        return _sum(node)
    if falls_back := fallback_test(node):
        return _fallback(node, falls_back)
    if call_name(node, "function") in ("render", "renderOnce"):
        return _render(node)
    if call_name(node, "filter") == "join" and len(node.operands) == 2:
        return _joining(node)
    if call_name(node, "filter") in ENCODINGS:
        return _encoded(node)
    return _whole(node)


def _whole(node: Node) -> Emit:
    evaluate, names, source = evaluator(node), origins(node), node.source
    name = node.value if node.kind == "name" else None

    def whole(scope: Scope, out: list[Piece]) -> Any:
        value = evaluate(scope)
        if name in scope.bound and (pieces := scope.bound[name].pieces):
            out += pieces
        else:
            out.append(scope.piece(value, names, source))
        return value

    return whole


def _sum(node: Node) -> Emit:
    left, right = map(emitter, node.operands)

    def emit(scope: Scope, out: list[Piece]) -> Any:
        parts: list[Piece] = []
        value = add(left(scope, parts), right(scope, parts))
        out += parts if isinstance(value, str) else [_merged(parts, value, node.source)]
        return value

    return emit


def _merged(parts: list[Piece], value: Any, source: str) -> Piece:
    trusted = all(part.trusted for part in parts)
    names = frozenset().union(*(part.origins for part in parts))
    return Piece(as_text(value), value, trusted, origins=names, source=source)


def _fallback(node: Node, falls_back: Callable[[Any], bool]) -> Emit:
    first, second = map(emitter, node.operands)

    def emit(scope: Scope, out: list[Piece]) -> Any:
        start = len(out)
        try:
            if not falls_back(value := first(scope, out)):
                return value
        except Undefined:
            pass
        del out[start:]
        return second(scope, out)

    return emit


def _joining(node: Node) -> Emit:
    """Each item is a value of its own, and the separator may be the author's."""
    items_of, separator_of = evaluator(node.operands[0]), emitter(node.operands[1])
    names, apply = origins(node.operands[0]), applier(node)

    def emit(scope: Scope, out: list[Piece]) -> Any:
        separator: list[Piece] = []
        items = items_of(scope)
        value = apply(scope, [items, separator_of(scope, separator)])
        for number, item in enumerate([None] if items is None else items):
            out += separator if number else ()
            out.append(scope.piece(item, names, node.source))
        return value

    return emit


def _encoded(node: Node) -> Emit:
    operands, apply = [evaluator(operand) for operand in node.operands], applier(node)
    names, known = origins(node), ENCODINGS[node.value.name]

    def emit(scope: Scope, out: list[Piece]) -> Any:
        arguments = [operand(scope) for operand in operands]
        value = apply(scope, arguments)
        piece = scope.piece(value, names, node.source)
        encoding = known or as_text(arguments[1]).lower()
        out.append(piece._replace(encoding=encoding, plain=arguments[0]))
        return value

    return emit


def _render(node: Node) -> Emit:
    subject, option = argument(node, "to_render"), argument(node, "recursive")
    assert subject
    text_of, once = emitter(subject), node.value.name == "renderOnce"
    recursive = evaluator(option) if option else lambda scope: not once

    def emit(scope: Scope, out: list[Piece]) -> Any:
        parts: list[Piece] = []
        value = text_of(scope, parts)
        again = truth(recursive(scope))
        written = _merged(parts, None, node.source)
        rendered: list[Piece] = []

        def render(text: str) -> str:
            rendered.extend(pieces := _expand(text, scope, written, again))
            return joined(pieces)

        result = map_texts(value, render)
        if written.is_code and isinstance(value, str):
            out += rendered
        else:
            out.append(_merged([written, *rendered], result, node.source))
        return result

    return emit


def _holds_template(piece: Piece) -> bool:
    is_stored = piece.is_code and not piece.origins.isdisjoint(HOLD_TEMPLATES)
    return is_stored and isinstance(piece.value, str) and is_template(piece.text)


def _expand(text: str, scope: Scope, written: Piece, again: bool) -> list[Piece]:
    """Render text in the middle of a rendering. `written` says where the text came from."""
    from .templates import template

    if scope.depth == MAX_RENDER_DEPTH:
        raise ExpressionError(
            f"render is nested {MAX_RENDER_DEPTH} deep; does a variable use itself?"
        )
    scope.spend(1)
    before = scope.bound, scope.confined, scope.depth
    scope.bound = dict(scope.bound) if written.trusted else {}  # a name may hold a secret
    scope.confined |= not written.trusted
    scope.depth += 1
    try:
        pieces: list[Piece] = []
        length = 0
        for piece in template(text).emit(scope):
            nests = again and _holds_template(piece)
            more = _expand(piece.text, scope, piece, again) if nests else [piece]
            check_length(length := length + sum(len(each.text) for each in more))
            pieces += more
        return pieces
    except ExpressionError:
        if written.secret:
            raise ExpressionError("text with a secret in it cannot be rendered") from None
        raise
    finally:
        scope.bound, scope.confined, scope.depth = before

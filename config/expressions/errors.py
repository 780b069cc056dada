"""How an expression fails. Messages quote the flow's text, since a value may be secret."""

LONGEST_QUOTE = 120


class ExpressionError(ValueError):
    """A template cannot be parsed or evaluated, or a value cannot stand where it is put."""


class MissingValue(ExpressionError):
    """An expression names something that is not there."""


class Undefined(MissingValue):
    """A variable, key or index is absent. Unlike a secret that is not set, `??` makes up for it."""


def quoted(source: str) -> str:
    source = " ".join(source[: LONGEST_QUOTE * 4].split())
    return source if len(source) <= LONGEST_QUOTE else f"{source[:LONGEST_QUOTE]}…"


def missing_secret(name: str) -> str:
    return (
        f"the secret {name} is not set: give it as the variable {name}, "
        f"the file /run/secrets/{name}, in base64 as SECRET_{name}, "
        f"or with: headrace secrets set {name}"
    )

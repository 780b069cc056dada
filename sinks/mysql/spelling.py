"""SQL that gives a column's values our spelling, once the server has turned them into text."""

_TRIMMED = "IF({0} LIKE '%.%', TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {0})), {0})"
_PADDED = (
    "CONCAT(LEFT({0}, LOCATE('.', {0}) + {1}), "
    "TRIM(TRAILING '0' FROM SUBSTRING({0}, LOCATE('.', {0}) + {1} + 1)))"
)
_POWER = "SUBSTRING_INDEX({0}, 'e', -1)"
_DIGITS = "REPLACE(REPLACE(SUBSTRING_INDEX({0}, 'e', 1), '-', ''), '.', '')"
_WITHOUT_EXPONENT = (
    "CASE WHEN {0} = '-0' THEN '0' WHEN {0} NOT REGEXP 'e-?[0-9][0-9]?$' THEN {0} "
    f"ELSE CONCAT(IF({{0}} LIKE '-%', '-', ''), IF({_POWER} < 0, "
    f"CONCAT('0.', REPEAT('0', -1 - {_POWER}), {_DIGITS}), RPAD({_DIGITS}, {_POWER} + 1, '0'))) END"
)
RESPELLINGS = {
    "boolean": "CASE {0} WHEN '1' THEN 'true' WHEN '0' THEN 'false' ELSE {0} END",
    "decimal": _TRIMMED,
    "double": _WITHOUT_EXPONENT,
    "time": _TRIMMED,
    "timestamp": _TRIMMED,
    "timestamptz": f"IF({{0}} LIKE '%Z', {{0}}, CONCAT(REPLACE({_TRIMMED}, ' ', 'T'), 'Z'))",
}
"""From the server's spelling of each kind to ours. Doing one twice does no harm."""


def respelling(column: str, kind: str, padded: int) -> str:
    """SQL for our spelling of what the server has turned from this kind into text."""
    return (_PADDED if padded else RESPELLINGS[kind]).format(column, padded)

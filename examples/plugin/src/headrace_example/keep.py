from contextlib import nullcontext
from dataclasses import replace

from headrace.plugin import Texts, Transform, Transformer


class Keep(Transform):
    """Drops every field that is not listed."""

    fields: Texts
    """The fields to keep."""

    def open(self, context, inference):
        return nullcontext(Keeper(self.fields))


class Keeper(Transformer):
    def __init__(self, fields):
        self.fields = fields

    def apply(self, rows):
        kept = {name: rows.columns[name] for name in self.fields if name in rows.columns}
        return replace(rows, columns=kept), {}

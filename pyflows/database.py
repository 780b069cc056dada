"""`connection`: a named database, from a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..config.errors import Failure

if TYPE_CHECKING:
    import pandas
    import pyarrow

Parameters = Mapping[str, Any]


@dataclass(frozen=True)
class Database:
    """Each call has a session of its own. In SQL, `:name` stands for a parameter."""

    name: str

    def query(self, sql: str, params: Parameters | None = None) -> "pyarrow.Table":
        """The result of one statement, which cannot change the database."""
        from . import queries

        return queries.query(self.name, sql, params or {})

    def query_pandas(self, sql: str, params: Parameters | None = None) -> "pandas.DataFrame":
        """With Arrow's types, so that no integer or decimal becomes a float."""
        try:
            import pandas
        except ImportError:
            raise Failure("query_pandas() needs pandas: pip install 'headrace[pandas]'") from None
        return self.query(sql, params).to_pandas(types_mapper=pandas.ArrowDtype)

    def execute(self, sql: str, params: Parameters | Sequence[Parameters] | None = None) -> int:
        """Run statements in one transaction, once for each set of parameters.

        It gives the number of rows that they changed.
        """
        from . import queries

        many = [params or {}] if params is None or isinstance(params, Mapping) else params
        return queries.execute(self.name, sql, many)


def connection(name: str) -> Database:
    """One of the `connections` in `headrace.yaml`."""
    return Database(name)

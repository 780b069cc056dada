"""Tasks for the key-value store: `kvSet`, `kvGet`, `kvDelete` and `kvKeys`."""

import re
from collections.abc import Callable
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from ..config.errors import Failure
from ..config.expressions import ExpressionError, as_text, from_json, template, to_json
from ..config.expressions.values import as_number
from ..config.model import NAME_PATTERN, Duration, Value, fill_in, seconds, templates_in
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.threads import in_thread
from ..state import kv

MAX_VALUE_BYTES = 8 << 20

Key = Annotated[str, Field(pattern=NAME_PATTERN, max_length=255)]


def _checked(parse: Callable[[str], object]) -> Callable[[str], str]:
    """Dates and durations are text in expressions."""

    def check(text: str) -> str:
        parse(text.strip())
        return text.strip()

    return check


CONVERSIONS: dict[str, Callable[[str], Any]] = {
    "STRING": str,
    "NUMBER": as_number,
    "BOOLEAN": lambda text: bool(["false", "true"].index(text.strip().lower())),
    "DATETIME": _checked(datetime.fromisoformat),
    "DATE": _checked(date.fromisoformat),
    "DURATION": _checked(seconds),
    "JSON": from_json,
}


class _InNamespace(Task):
    namespace: Key | None = None
    """The flow's own by default."""

    @property
    def repeatable(self) -> bool:
        return True

    def _space(self, job: Job) -> str:
        return self.namespace or job.flow.namespace or ""


def _missing(key: str) -> Failure:
    return Failure(f"the key-value store has no key {key!r}")


class Set(_InNamespace):
    """Stores a value, which later runs read with `kv('key')` or `kvGet`."""

    templates = frozenset({"value"})

    key: Key
    """Letters and digits, with `_ . -` after the first."""
    value: Value
    """A literal, or one expression alone, keeps its type. At most 8 MiB."""
    kv_type: (
        Literal["STRING", "NUMBER", "BOOLEAN", "DATETIME", "DATE", "DURATION", "JSON"] | None
    ) = None
    """The value is read as this, or the task fails."""
    kv_description: str = ""
    """A note for people."""
    overwrite: bool = True
    """If false, it fails when the key has a value."""
    ttl: Duration | None = None
    """The key is gone after this long."""

    @property
    def repeatable(self) -> bool:
        """A counter, whose value comes from the store, would count twice."""
        reads_store = any(re.search(r"\bkv\s*\(", text) for _, text in templates_in(self.value))
        return self.overwrite and not reads_store

    async def run(self, job: Job) -> Outputs:
        value, space = await in_thread(self._value, job.variables), self._space(job)
        if not await job.store.write(
            lambda database: kv.put(database, space, self.key, value, self.ttl, self.overwrite)
        ):
            raise Failure(f"the key {self.key!r} has a value already, and overwrite is false")
        return None

    def _value(self, variables: dict[str, Any]) -> Any:
        try:
            value = fill_in(self.value, lambda source: template(source).value(variables))
        except ExpressionError as error:
            raise Failure(f"value: {error}") from None
        if len(to_json(value)) > MAX_VALUE_BYTES:
            raise Failure("the value is larger than the 8 MiB that a key can hold")
        try:
            return CONVERSIONS[self.kv_type](as_text(value)) if self.kv_type else value
        except (ValueError, ExpressionError):
            raise Failure(f"the value is not a {self.kv_type}") from None


class Get(_InNamespace):
    """Outputs a key's `value`. In its own namespace `a.b`, a flow also sees the keys of `a`."""

    key: Key
    """The key."""
    error_on_missing: bool = False
    """Fail, rather than output null, if it has no value."""

    async def run(self, job: Job) -> Outputs:
        space = self._space(job)
        own = space == job.flow.namespace
        try:
            return {"value": await job.store.read(lambda db: kv.get(db, space, self.key, own))}
        except KeyError:
            if self.error_on_missing:
                raise _missing(self.key) from None
            return {"value": None}


class Delete(_InNamespace):
    """Removes a key. `deleted` says whether it was there."""

    key: Key
    """The key."""
    error_on_missing: bool = False
    """Fail if it has no value."""

    @property
    def repeatable(self) -> bool:
        """A second attempt would say that the key was not there."""
        return False

    async def run(self, job: Job) -> Outputs:
        space = self._space(job)
        deleted = await job.store.write(lambda database: kv.delete(database, space, self.key))
        if self.error_on_missing and not deleted:
            raise _missing(self.key)
        return {"deleted": deleted}


class Keys(_InNamespace):
    """Outputs a namespace's `keys`, in order."""

    prefix: str = ""
    """Only those that start with this."""

    async def run(self, job: Job) -> Outputs:
        space = self._space(job)
        found = await job.store.read(lambda database: kv.keys(database, space))
        return {"keys": [key for key in found if key.startswith(self.prefix)]}

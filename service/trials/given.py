"""What a trial is given in place of the outside world."""

from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BeforeValidator, Field, field_validator, model_validator

from ...config.document import Document, Location
from ...config.errors import Invalid
from ...config.model import Model, Printed, Value, refuse
from ...config.types import parse_type
from .reading import ExactDocument, read

Row = Annotated[dict[str, Value], Field(json_schema_extra={"additionalProperties": True})]


class Misfit(Invalid):
    """What was given or expected does not suit the flow."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location: Location = location

    def placed(self, document: Document, *above: str | int) -> Invalid:
        return Invalid(f"{document.place((*above, *self.location))}: {self}")


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _one_of(model: Model, *names: str, required: bool = False) -> None:
    chosen = [name for name in names if name in model.model_fields_set]
    if len(chosen) > 1 or (required and not chosen):
        refuse(f"give one of: {', '.join(chosen or names)}", *chosen[1:2])


def _known_type(spelling: str) -> str:
    parse_type(spelling)
    return spelling


class GivenRows(Model):
    """Rows for a source or a look-up. A list alone is short for `{rows: …}`."""

    rows: list[Row] = []
    """The rows."""
    text: str | None = None
    """Or CSV or JSON."""
    file: str | None = None
    """Or a file in the project."""
    types: dict[str, str] = {}
    """The types that a database would give these columns, such as `date`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "rows", "text", "file", required=True)
        for name, spelling in self.types.items():
            try:
                parse_type(spelling)
            except ValueError as error:
                refuse(str(error), "types", name)
        return self


def _as_rows(value: Any) -> Any:
    return {"rows": value} if isinstance(value, list) else value


RowsOrList = Annotated[
    GivenRows, BeforeValidator(_as_rows, json_schema_input_type=list[Row] | GivenRows)
]


class GivenMessage(Model):
    """One Kafka record, MQTT message, webhook request or file."""

    value: Value = None
    """Its content, sent as JSON. `null` is a tombstone."""
    text: str | None = None
    """Or its content as it is, in the trigger's format."""
    file: str | None = None
    """Or a file in the project."""
    change: Literal["insert", "update", "delete", "snapshot", "truncate"] | None = None
    """Makes it a change event of Debezium, whose row is `value`."""
    key: Value = None
    """Kafka's key. Text is sent as it is, and anything else as JSON."""
    topic: str | None = None
    """By default the trigger's first."""
    partition: int = Field(0, ge=0, lt=2**31)
    """Kafka's partition."""
    time: AwareDatetime | None = None
    """Kafka's timestamp. By default `now`."""
    headers: dict[str, Printed] = {}
    """Of a Kafka record or a request."""
    name: str | None = Field(None, pattern=r"^[^./\x00][^/\x00]{0,200}$")
    """A file's name. By default one that the trigger's pattern matches."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "value", "text", "file", required=not self.change)
        if self.change and (
            {"text", "file"} & self.model_fields_set or not isinstance(self.value, dict | None)
        ):
            refuse("a change takes its row as 'value'", "change")
        if self.change in ("insert", "update", "snapshot") and not self.value:
            refuse("give the row as 'value'", "change")
        return self


class GivenColumn(Model):
    """A column of a table that exists. A type alone is short for `{type: …}`."""

    type: str
    """As under a flow's `columns`."""
    required: bool = False
    """NOT NULL."""
    default: Printed | None = None
    """A constant."""
    auto_increment: bool = False
    """The database numbers the rows."""

    _check_type = field_validator("type")(_known_type)


def _as_column(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


ColumnOrType = Annotated[
    GivenColumn, BeforeValidator(_as_column, json_schema_input_type=str | GivenColumn)
]


class GivenTable(Model):
    """A table as it is before the flow runs. A list alone is short for `{rows: …}`."""

    columns: dict[str, ColumnOrType] = {}
    """With these it is a table of yours. Without, one that Headrace created."""
    key: Annotated[list[str] | None, BeforeValidator(listed, json_schema_input_type=Any)] = None
    """Its primary key. By default the sink's `key`."""
    rows: list[Row] = []
    """What it holds."""


TableOrRows = Annotated[
    GivenTable, BeforeValidator(_as_rows, json_schema_input_type=list[Row] | GivenTable)
]


class StandIn(Model):
    """What one call of a task does. An empty one succeeds without outputs."""

    values: Annotated[list[Printed], BeforeValidator(listed, json_schema_input_type=Any)] = Field(
        [], alias="for"
    )
    """It is only for this value of a loop, or these of nested ones."""
    outputs: Row = {}
    """Its outputs."""
    fail: str | None = Field(None, min_length=1)
    """It fails with this message."""
    source: RowsOrList | None = None
    """For a `pipeline` task, which then runs: what its source reads."""
    resume: Row | None = None
    """For a `pause`: somebody resumes it with these inputs."""
    run: bool = False
    """For a script, a Python function or SQL in a DuckDB of the task's own: really run it."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "fail", "source", "resume", "run")
        _one_of(self, "outputs", "source", "resume", "run")
        return self


def _as_calls(value: Any) -> Any:
    return listed({} if value is None else value)


StandIns = Annotated[
    list[StandIn],
    Field(min_length=1),
    BeforeValidator(_as_calls, json_schema_input_type=StandIn | list[StandIn] | None),
]


class Given(Model):
    """What a flow gets in place of the outside world."""

    trigger: str | None = None
    """The id of the trigger that fires. By default the first."""
    records: list[Value] = []
    """For a pipeline. Keys and values are sent as JSON, and text as it is."""
    text: str | None = None
    """Or one file, request or message, in the trigger's format."""
    file: str | None = None
    """Or that, from a file in the project."""
    messages: list[GivenMessage] = []
    """Or several, with their keys, topics, headers or names."""
    source: RowsOrList | None = None
    """What the pipeline's source reads."""
    lookups: dict[str, RowsOrList] = {}
    """What look-ups hold, by name."""
    tables: dict[str, TableOrRows] = {}
    """Tables that exist already, by `<sink>` or `<sink>/<table>`."""
    inputs: Row = {}
    """The flow's inputs."""
    event: Row | None = None
    """What expressions see as `trigger`."""
    tasks: dict[str, StandIns] = {}
    """Stand-ins by task id, or `<flow>/<task>` in a subflow. In a list, each call takes the next,
    and the last one repeats."""
    run_scripts: bool = False
    """Really run the scripts and Python functions that have no stand-in."""
    kv: Row = {}
    """What the key-value store holds."""
    now: AwareDatetime | None = None
    """What `now()` gives, such as `2027-01-31T10:00:00Z`."""
    secrets: dict[str, Printed] = {}
    """Made-up secrets. Real ones are never read."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _one_of(self, "records", "text", "file", "messages", "event")
        if self.now and not 1971 <= self.now.year < 9000:
            refuse("expected a year from 1971 to 8999", "now")
        return self

    @property
    def sent(self) -> list[GivenMessage]:
        """All that the trigger gets."""
        if self.text is not None:
            return [GivenMessage(text=self.text)]
        if self.file is not None:
            return [GivenMessage(file=self.file)]
        return self.messages or [
            GivenMessage(text=each) if isinstance(each, str) else GivenMessage(value=each)
            for each in self.records
        ]

    def over(self, shared: "Given") -> "Given":
        """With what is shared, where it has nothing of its own. Maps are merged by key."""
        ways_in = {"records", "text", "file", "messages", "event"}
        own = self.model_fields_set
        inherited = shared.model_fields_set - own - (ways_in if own & ways_in else set())
        merged = {
            name: getattr(shared, name) | getattr(self, name)
            for name in own & {"lookups", "tables", "inputs", "tasks", "kv", "secrets"}
        }
        return self.model_copy(update={name: getattr(shared, name) for name in inherited} | merged)


def read_given(text: str, name: str = "given") -> Given:
    """From YAML. Raises `Invalid`."""
    document = ExactDocument(text, name)
    return Given() if document.data is None else read(Given, document)

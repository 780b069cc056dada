"""A file of tests."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...config.errors import Invalid
from ...config.model import Duration, Model, Printed, Texts, Value, refuse, refuse_all
from .given import Given, Row, listed
from .matching import matcher_problems
from .reading import ExactDocument, read

TaskState = Literal["SUCCESS", "WARNING", "FAILED", "SKIPPED", "KILLED", "CANCELLED", "NOT_RUN"]
RunState = Literal["SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "NOT_STARTED"]
Phrase = Annotated[Value, Field(description="Text that it contains, or a matcher.")]


class ExpectedLetter(Model):
    """A dead letter. Only the keys that are given are checked."""

    record: int | None = None
    """Which of the given records or messages it is, from 1."""
    stage: str | None = None
    """The stage that refused it: an id, `decode` or `columns`."""
    field: str | None = None
    """The field at fault."""
    reason: Phrase = None
    place: Phrase = None
    raw: Value = None
    """The record, as text or as keys and values."""
    sinks: Texts = []
    """The sinks that missed it, in the order of the alphabet."""


class ExpectedRefusal(Model):
    """A request that a webhook does not take."""

    record: int | None = None
    """Which of those given it is, from 1."""
    status: int | None = None
    """The answer's status."""
    reason: Phrase = None


class ExpectedTask(Model):
    """One run of a task. A state alone is short for `{state: …}`."""

    values: Annotated[list[Printed], BeforeValidator(listed, json_schema_input_type=Any)] = Field(
        [], alias="for"
    )
    """The values of the loops around it."""
    state: TaskState | None = None
    """`NOT_RUN` if the run never came to it."""
    attempts: int | None = None
    """How many it took."""
    outputs: Row = {}
    """Those that are named."""
    error: Phrase = None


def _as_task(value: Any) -> Any:
    return {"state": value} if isinstance(value, str) else value


class ExpectedLine(Model):
    """A line in the log. Text alone is short for `{message: …}`."""

    message: Phrase = None
    level: Literal["TRACE", "DEBUG", "INFO", "WARN", "ERROR"] | None = None
    """Its level."""
    task: str | None = None
    """The task that wrote it."""


def _as_line(value: Any) -> Any:
    return value if isinstance(value, dict) else {"message": value}


TaskOrState = Annotated[
    ExpectedTask, BeforeValidator(_as_task, json_schema_input_type=TaskState | ExpectedTask)
]
TaskRuns = Annotated[
    list[TaskOrState],
    BeforeValidator(listed, json_schema_input_type=TaskOrState | list[TaskOrState]),
]
LineOrText = Annotated[
    ExpectedLine, BeforeValidator(_as_line, json_schema_input_type=str | ExpectedLine)
]


class Expect(Model):
    """What must come of a trial. Dead letters, refusals and failures must always be expected."""

    rows: dict[str, list[Row]] = {}
    """All of a sink's rows, by `<sink>` or `<sink>/<table>`; in a run, after `<task>/`."""
    order: Literal["any", "exact"] | None = None
    """Of those rows. By default `any` for a table, and otherwise `exact`."""
    fields: Literal["all", "named"] = "all"
    """Of each row, which are compared."""
    ignore: Texts = []
    """Fields of rows that are not compared."""
    text: dict[str, Value] = {}
    """What a CSV or JSON sink has written, to the byte."""
    dead_letters: list[ExpectedLetter] = []
    """All of them, in any order."""
    refused: list[ExpectedRefusal] = []
    """All the requests that a webhook does not take."""
    error: Phrase = None
    state: RunState | None = None
    """The run's. `NOT_STARTED` if the trigger's conditions do not hold."""
    outputs: Row = {}
    """The flow's, as far as they are named."""
    labels: dict[str, Printed] = {}
    """The run's, as far as they are named."""
    tasks: dict[str, TaskRuns] = {}
    """By id. For a task in a loop, a list of all its runs."""
    calls: dict[str, list[Row]] = {}
    """Every call of a stand-in, with the rendered keys that are named."""
    logs: list[LineOrText] = []
    """Lines that the log has, among others."""
    kv: Row = {}
    """What the key-value store holds afterwards, as far as it is named."""

    @model_validator(mode="before")
    @classmethod
    def _check_matchers(cls, data: Any) -> Any:
        if isinstance(data, dict) and (problems := [*matcher_problems(data)]):
            refuse_all(problems)
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_fields_set - {"order", "fields", "ignore"}
        if not (given & {"dead_letters", "refused"} or any(getattr(self, n) for n in given)):
            refuse("this test expects nothing; give it rows, deadLetters, state, outputs or calls")
        return self


def _or_nothing(value: Any) -> Any:
    return {} if value is None else value


class Case(Model):
    """One test."""

    name: str = Field(min_length=1)
    """What it shows."""
    description: str = ""
    """A note for people."""
    flow: str | None = None
    """A flow's name or file, if it is not that of the whole file."""
    given: Annotated[Given, BeforeValidator(_or_nothing)] = Given.model_construct()
    """What the flow gets in place of the outside world."""
    expect: Annotated[Expect, BeforeValidator(_or_nothing)]
    """What must come of it."""
    timeout: Duration = Field(60, gt=0, le=86400)
    """It fails after this long."""


class Suite(Model):
    """A file in `tests/`."""

    schema_url: str | None = Field(None, alias="$schema")
    """For editors."""
    description: str = ""
    """A note for people."""
    flow: str | None = None
    """The name or the file of the flow that is tested."""
    given: Annotated[Given, BeforeValidator(_or_nothing)] = Given.model_construct()
    """What all its tests are given, unless they say otherwise."""
    tests: list[Case] = Field(min_length=1)
    """Each starts from an empty state."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        names: set[str] = set()
        for index, case in enumerate(self.tests):
            if not (case.flow or self.flow):
                refuse("'flow' is required, here or at the top of the file", "tests", index)
            if case.name in names:
                refuse(f"two tests are called '{case.name}'", "tests", index, "name")
            names.add(case.name)
        return self


def read_suite(path: Path, name: str) -> tuple[Suite, ExactDocument]:
    """Raises `Invalid`."""
    document = ExactDocument(path, name)
    if not isinstance(document.data, dict):
        raise Invalid(f"{name}:1: a file of tests has 'flow' and 'tests'")
    return read(Suite, document), document


def suite_schema() -> dict[str, Any]:
    from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

    class Generator(GenerateJsonSchema):
        def str_schema(self, schema: Any) -> JsonSchemaValue:
            """A number is taken for text."""
            return super().str_schema(schema) | {"type": ["string", "number"]}

        def default_schema(self, schema: Any) -> JsonSchemaValue:
            return self.generate_inner(schema["schema"])

    schema = Suite.model_json_schema(schema_generator=Generator)
    return {"$schema": Generator.schema_dialect, **schema}

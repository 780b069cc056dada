"""What the four script tasks have in common, which is nearly all."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ...config.errors import Failure
from ...config.expressions import Piece, as_text
from ...config.expressions.pieces import literal
from ...config.expressions.shell import to_shell
from ...config.model import Model, Printed, Refusal, Texts
from ...connections.processes import minimal_environment
from ...connections.workspace.files import WithFiles, keep, keep_matching
from ...connections.workspace.folders import WORK, area_of, make_durable, names_in, remove, renew
from ...connections.workspace.rendering import PATHS, Renderer, about
from ...engine import tracing
from ...engine.runs.contracts import Outputs
from ...engine.runs.job import Job
from ...engine.threads import in_thread
from . import environments
from .report import Report

PROCESS = "io.kestra.plugin.core.runner.Process"
PROCESS_NAMES = PROCESS, "io.kestra.core.models.tasks.runners.types.ProcessTaskRunner", "process"
SHELLS = frozenset({"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"})
OUTPUT = "output"

Commands = Annotated[Texts, Field(min_length=1)]


class TaskRunner(Model):
    """Where a script runs."""

    type: str
    """`process`, or Kestra's `io.kestra.plugin.core.runner.Process`. There is no other."""


class ScriptTask(WithFiles):
    templates = frozenset({"before_commands", "env"})
    fixed = frozenset({"task_runner", "runner"})
    lends = PATHS

    before_commands: Texts = []
    """Commands that run first, in the same shell."""
    env: dict[str, Printed] | str = {}
    """Environment variables. Of the service's own, a script gets only a few such as `PATH`."""
    interpreter: Annotated[list[str], Field(min_length=1)] = ["/bin/sh", "-c"]
    """The program that is given the commands, as its last argument."""
    fail_fast: bool = True
    """The first command that fails ends the task. If false, only the last one counts."""
    warning_on_std_err: bool = False
    """It ends as WARNING if it writes to stderr."""
    task_runner: TaskRunner | None = None
    """Scripts always run as local processes; this says that it is meant."""
    runner: Literal["PROCESS"] | None = None
    """The older way to say so."""
    container_image: str | None = None
    """Not used. It is refused unless the runner is given."""
    docker: dict[str, Any] | None = None
    """Not used. It is refused unless the runner is given."""
    output_directory: bool = True
    """For Kestra, which has `outputDir` only on request. Here it is always there."""
    target_os: Literal["AUTO", "LINUX"] = Field("AUTO", alias="targetOS")
    """For Kestra. Windows is not supported."""

    @classmethod
    def unsupported(cls, data: dict[str, Any]) -> Iterator[Refusal]:
        yield from super().unsupported(data)
        advice = f"to run it on this machine, use taskRunner: {{type: {PROCESS}}}"
        runner, older = data.get("taskRunner"), data.get("runner")
        if isinstance(runner, dict) and runner.get("type", PROCESS) not in PROCESS_NAMES:
            yield (
                f"Headrace has no task runner '{runner['type']}'; {advice}",
                ("taskRunner", "type"),
            )
        if older not in (None, "PROCESS"):
            yield f"Headrace has no runner '{older}'; {advice}", ("runner",)
        for key in () if runner or older else ("containerImage", "docker"):
            if data.get(key) is not None:
                yield f"'{key}' needs a container, and Headrace starts none; {advice}", (key,)

    @property
    def caveat(self) -> str | None:
        if not (self.task_runner or self.runner):
            return "it names no runner, and runs as a local process, not in a container"
        if self.container_image or self.docker:
            return "it runs as a local process, so its image is not used"
        return None

    @abstractmethod
    def program(self, renderer: Renderer, folder: Path) -> AbstractAsyncContextManager[list[Piece]]:
        """The commands that follow `beforeCommands`."""

    async def packages(self, job: Job, area: Path, env: dict[str, str]) -> environments.Base:
        return environments.own_base()

    async def run(self, job: Job) -> Outputs:
        area, shared = area_of(job), job.place.lent.get("workingDir")
        try:
            await in_thread(renew, area, WORK, OUTPUT)
            folder = Path(shared or area / WORK)
            await self._run_in(job, area, folder)
            if shared:
                await make_durable(folder, job.attempt.started)
        finally:
            await in_thread(remove, area)
        return None

    async def _run_in(self, job: Job, area: Path, folder: Path) -> None:
        renderer = Renderer(job, area, workingDir=str(folder), outputDir=str(area / OUTPUT))
        patterns = await self.output_patterns(renderer, folder)
        renderer.lent["outputFiles"] = {name: str(folder / name) for name in patterns}
        await self.bring_files(renderer, folder)
        report = Report(job)
        async with self.program(renderer, folder) as program:
            with about("beforeCommands"):
                before = await renderer.code(self.before_commands)
            command, values = self._command([*before, *program])
            env = await self._environment(renderer, area, folder)
            code = await report.follow(command, folder, env | values)
        metrics = {"metrics": report.metrics} if report.metrics else {}
        job.output({"exitCode": code if code >= 0 else 128 - code, "vars": report.vars, **metrics})
        files = await keep(job, area / OUTPUT, await in_thread(names_in, area / OUTPUT))
        job.output({"outputFiles": files | await keep_matching(job, folder, patterns.values())})
        if code:
            raise report.failure("it", code)
        if self.warning_on_std_err and report.last_errors:
            job.warn("it wrote to stderr, and has warningOnStdErr")

    def _command(self, pieces: list[Piece]) -> tuple[list[str], dict[str, str]]:
        is_shell = any(Path(word).name in SHELLS for word in self.interpreter)
        if not is_shell and (value := next((each for each in pieces if not each.is_code), None)):
            raise value.refusal("can only be passed to a shell; give it to this interpreter in env")
        script, values = to_shell([literal("set -e\n" * (self.fail_fast and is_shell)), *pieces])
        return [*self.interpreter, script], values

    async def _environment(self, renderer: Renderer, area: Path, folder: Path) -> dict[str, str]:
        with about("env"):
            if isinstance(self.env, str):
                whole = await renderer.whole(self.env, dict)
                given = {name: as_text(value) for name, value in whole.items()}
            else:
                given = {
                    await renderer.text(name): await renderer.text(value)
                    for name, value in self.env.items()
                }
        env = minimal_environment() | {
            **tracing.passed_on("TRACEPARENT"),
            "WORKING_DIR": str(folder),
            "OUTPUT_DIR": str(area / OUTPUT),
            "GIT_CEILING_DIRECTORIES": str(folder.parent),  # or git finds the project's repository
            "PYTHONUNBUFFERED": "1",
            "PYTHONUTF8": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            **given,
        }
        base = await self.packages(renderer.job, area, given)
        try:
            return env | await in_thread(environments.layer_on, base, folder.parent, env["PATH"])
        except ValueError as error:  # a path that cannot be in PATH
            raise Failure(str(error)) from None


class CommandsTask(ScriptTask):
    templates = frozenset({"commands"})

    commands: Commands
    """Shell commands, run in order in one shell."""

    @asynccontextmanager
    async def program(self, renderer: Renderer, folder: Path) -> AsyncIterator[list[Piece]]:
        with about("commands"):
            pieces = await renderer.code(self.commands)
        yield pieces

"""The command line. Each command imports only what it needs, so that it starts quickly."""

import argparse
import os
import re
import sys
from collections.abc import Coroutine, Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..config.errors import HeadraceError, Invalid
from ..config.secrets import redact
from . import runtime
from .arguments import (
    Handler,
    Parser,
    add_command,
    add_common,
    add_pairs,
    add_wait,
    count,
    letter_id,
    moment,
    port,
    seconds,
)
from .query_arguments import add_query_arguments

if TYPE_CHECKING:
    from .project import Project

FAILED, INVALID = 1, 2
READER_OPTIONS = (
    *("format", "encoding", "separator", "header", "skipRows", "nullMarker"),
    *("sheet", "members", "records"),
)


def _add_executions(commands: Any) -> None:
    def action(name: str, summary: str) -> Parser:
        command = add_command(actions, name, _in_project(f"executions:{name}_run"), summary)
        command.add_argument("id", help="a run's id, or a flow's name for its latest run")
        return command

    default = _in_project("executions:list_runs")
    group = add_command(commands, "executions", default, "list, inspect and steer runs of tasks")
    group.set_defaults(flow=None, state=[], limit=20, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = add_command(actions, "list", default, "one line for each, the newest first")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--state", type=str.upper, action="append", default=[])
    listing.add_argument("--limit", type=count, default=20, help="default: 20")
    listing.add_argument("--json", action="store_true", help="JSON Lines")
    show = action("show", "its inputs, tasks, attempts and outputs")
    show.add_argument("--json", action="store_true")
    logs = action("logs", "its log")
    logs.add_argument("--task", help="only this task's lines")
    logs.add_argument("--json", action="store_true", help="JSON Lines")
    action("follow", "show each task as it goes, until the run ends")
    resume = action("resume", "go on after a pause")
    add_pairs(resume, "--input")
    resume.add_argument("--task", help="which pause, where there are several")
    restart = action("restart", "run it again from where it failed")
    restart.add_argument("--latest", action="store_true", help="with the flow as it is now")
    action("kill", "stop it, with its processes and subflows")
    file = add_command(actions, "file", _in_project("executions:print_file"), "print a stored file")
    file.add_argument("uri", help="a task's output, kestra:///…")


def _add_schedules(commands: Any) -> None:
    def action(name: str, function: str, summary: str) -> Parser:
        command = add_command(actions, name, _in_project(f"schedules:{function}"), summary)
        command.add_argument("flow")
        command.add_argument("--trigger", help="which of the flow's schedules")
        return command

    default = _in_project("schedules:list_schedules")
    group = add_command(commands, "schedules", default, "list, pause, run and backfill schedules")
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = add_command(actions, "list", default, "each one's next instant and last run")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--json", action="store_true", help="JSON Lines")
    action("pause", "pause_schedules", "start no runs until it is unpaused")
    action("unpause", "unpause_schedules", "go on from the present")
    add_wait(action("run", "run_schedule", "run it now"))
    backfill = action("backfill", "backfill_schedule", "run past instants, the oldest first")
    add = partial(backfill.add_argument, type=moment, required=True, metavar="TIME")
    add("--from", dest="first", help="a date or a time, in the schedule's zone")
    add("--to", dest="last", help="included; a date alone is all of that day")
    backfill.add_argument("--again", action="store_true", help="also those that have run before")
    backfill.add_argument("--dry-run", action="store_true", help="only print the instants")


def _add_dead_letters(commands: Any) -> None:
    def action(name: str, function: str, summary: str) -> Parser:
        return add_command(actions, name, _in_project(f"dead_letters:{function}"), summary)

    default = _in_project("dead_letters:list_letters")
    group = add_command(commands, "dead-letters", default, "list, replay and drop bad records")
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = action("list", "list_letters", "one line for each")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--json", action="store_true", help="JSON Lines, with the raw bytes")
    show = action("show", "show_letter", "all about one")
    show.add_argument("id", type=letter_id)
    show.add_argument("--raw", action="store_true", help="only its bytes, as they arrived")
    replay = action("replay", "replay_letters", "send them to the sinks that missed them")
    drop = action("drop", "drop_letters", "delete them for good")
    for command in (replay, drop):
        command.add_argument("flow")
        command.add_argument(
            "id", nargs="*", type=letter_id, default=[], help="default: all of the flow's"
        )
    replay.add_argument("--overwrite", action="store_true", help="even over rows that may be newer")
    add_wait(replay)


def _add_positions(commands: Any) -> None:
    def action(name: str, summary: str) -> Parser:
        return add_command(actions, name, _in_project(f"positions:{name}_positions"), summary)

    default = _in_project("positions:show_positions")
    group = add_command(commands, "positions", default, "show, move and reset sinks' positions")
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    show = action("show", "each sink's position in each stream")
    show.add_argument("flow", nargs="?")
    show.add_argument("--json", action="store_true", help="JSON Lines")
    move = action("move", "take over a renamed flow's or sink's positions")
    move.add_argument(
        "--from", dest="previous", required=True, metavar="FLOW[/SINK]", help="the old name"
    )
    reset = action("reset", "read streams again, or skip ahead")
    reset.add_argument("--stream", help="only this stream, topic, topic/partition or file")
    reset.add_argument(
        "--to", default="earliest", help="earliest (default), latest, an offset or a time"
    )
    for command in (move, reset):
        command.add_argument("flow")
        command.add_argument("--sink", help="only this sink")


def _add_connections(commands: Any) -> None:
    default = _in_project("connections:list_connections", needs_secrets=False)
    group = add_command(commands, "connections", default, "list and test connections")
    group.set_defaults(json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = add_command(actions, "list", default, "those in headrace.yaml, without secrets")
    trial = _in_project("connections:test_connections", needs_secrets=False)
    test = add_command(actions, "test", trial, "connect and log in, and say which step fails")
    test.add_argument("name", nargs="*", help="names or URLs; default: all")
    test.add_argument(
        "--timeout", type=seconds, default=5, metavar="SECONDS", help="for each step (default: 5)"
    )
    for command in (listing, test):
        command.add_argument("--json", action="store_true", help="JSON Lines")


def _add_preview(commands: Any) -> None:
    preview = add_command(commands, "preview", _preview, "show how a file would be read")
    preview.add_argument("file", type=Path)
    preview.add_argument("--rows", type=count, default=10, metavar="N", help="default: 10")
    add = preview.add_argument_group("reader options, as a flow has them").add_argument
    for name in READER_OPTIONS:
        add("--" + re.sub("[A-Z]", lambda letter: f"-{letter[0].lower()}", name), dest=name)


def build_parser() -> Parser:
    parser = Parser(
        prog="headrace",
        description="Kafka, webhooks and files into MySQL and CSV, exactly once.",
        epilog="Exit status: 0 done, 1 failed, 2 invalid flow or usage, "
        "3 done with dead letters or skipped records.",
    )
    parser.add_argument(
        "--version", action="store_const", dest="handler", const=_version, help="print the version"
    )
    add_common(parser)
    commands = parser.add_subparsers(metavar="COMMAND")

    serve = add_command(commands, "serve", _in_project("cli:_serve"), "run every flow")
    serve.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    serve.add_argument("--port", type=port, default=8080, help="default: 8080")

    run = add_command(commands, "run", _in_project("cli:_run"), "run one flow once")
    run.add_argument("flow", help="its file or its name")
    add_pairs(run, "--input")
    add_pairs(run, "--label")
    add_wait(run)

    add_query_arguments(add_command(commands, "query", _query, "run SQL on topics or a database"))

    check = add_command(commands, "check", _check, "validate flows; print each sink's guarantee")
    check.add_argument("path", nargs="?", type=Path, help="a flow, a folder of them, or a project")
    init = add_command(commands, "init", _init, "start a project")
    init.add_argument("folder", nargs="?", type=Path)
    add_command(commands, "schema", _schema, "print the JSON Schema of a flow, for editors")
    _add_preview(commands)
    _add_connections(commands)
    _add_executions(commands)
    _add_schedules(commands)
    _add_dead_letters(commands)
    _add_positions(commands)
    return parser


def _version(_: argparse.Namespace) -> int:
    from importlib.metadata import version

    print(f"headrace {version('headrace')}")
    return 0


def _check(arguments: argparse.Namespace) -> int:
    from .check import check

    return check(arguments.project, arguments.path)


def _init(arguments: argparse.Namespace) -> int:
    from .scaffold import init

    return init(arguments.folder or arguments.project)


def _preview(arguments: argparse.Namespace) -> int:
    from .preview import preview

    given = {name: vars(arguments)[name] for name in READER_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    return preview(arguments.project / arguments.file, arguments.rows, options)


def _query(arguments: argparse.Namespace) -> int:
    from .query import query

    return query(arguments)


def _schema(_: argparse.Namespace) -> int:
    from .schema import schema_text

    sys.stdout.write(schema_text())
    return 0


def _serve(project: "Project", arguments: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from .server import serve

    return serve(project, arguments.host, arguments.port)


def _run(project: "Project", arguments: argparse.Namespace) -> Coroutine[Any, Any, int]:
    from ..engine.plan import Plan

    plan, inputs = project.find(arguments.flow), dict(arguments.input)
    if isinstance(plan, Plan):
        from .once import run_flow

        return run_flow(project, plan, inputs, arguments.wait)
    from .attending import run_graph

    return run_graph(project, plan, inputs, dict(arguments.label))


def _in_project(function: str, needs_secrets: bool = True) -> Handler:
    """Runs the coroutine that `module:function` makes from the project and the arguments."""

    def handle(arguments: argparse.Namespace) -> int:
        from . import logs
        from .project import Project

        project = Project(arguments.project, None if needs_secrets else set())
        settings = project.settings
        logs.configure(arguments.log_format or settings.log_format, settings.log_level)
        work: Coroutine[Any, Any, int] = resolve_name(f"{__package__}.{function}")(
            project, arguments
        )
        return runtime.run(work)

    return handle


def execute(words: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = build_parser()
    arguments = parser.parse_args(words, argparse.Namespace(project=Path(), log_format=None))
    if arguments.handler is None:
        parser.print_help(sys.stderr)
        return INVALID
    try:
        status: int = arguments.handler(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (HeadraceError, OSError) as error:
        from .logs import printable

        print(*map(printable, redact(str(error)).split("\n")), sep="\n", file=sys.stderr)
        return INVALID if isinstance(error, Invalid) else FAILED
    except KeyboardInterrupt:
        return FAILED
    except Exception:
        import traceback

        print(redact(traceback.format_exc()), file=sys.stderr)
        return FAILED
    return status


def main() -> None:
    runtime.prepare()
    sys.exit(execute())

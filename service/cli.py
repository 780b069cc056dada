"""The command line. Each command imports only what it needs, so that it starts quickly."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Coroutine, Sequence
from datetime import date, datetime
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..config.errors import HeadraceError, Invalid
from ..config.secrets import redact
from . import runtime

if TYPE_CHECKING:
    from .project import Project

FAILED, INVALID = 1, 2
READER_OPTIONS = (
    *("format", "encoding", "separator", "header", "skipRows", "nullMarker"),
    *("sheet", "members", "records"),
)

Parser = argparse.ArgumentParser
Handler = Callable[[argparse.Namespace], int]


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("expected name=value")
    return name, value


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("expected a port from 0 to 65535")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if (seconds := float(text)) >= 0:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("expected a number of seconds")


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError("expected a whole number")
    return int(text)


def _letter_id(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError("expected an id from: headrace dead-letters list")
    return int(text)


def _moment(text: str) -> date:
    try:
        moment = (date if len(text) <= 10 else datetime).fromisoformat(text)
        if 1971 <= moment.year < 9000:
            return moment
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("expected a date or a time, as in 2027-01-31T10:00")


def _add_common(parser: Parser) -> None:
    """These may stand before or after the command, so no level has a default of its own."""
    add, unset = parser.add_argument, argparse.SUPPRESS
    add("-C", "--project", type=Path, default=unset, metavar="DIR", help="default: this folder")
    add("--log-format", choices=["plain", "json"], default=unset, help="overrides logFormat")


def _add_command(group: Any, name: str, handler: Handler, summary: str) -> Parser:
    command: Parser = group.add_parser(name, help=summary, description=summary)
    command.set_defaults(handler=handler)
    _add_common(command)
    return command


def _add_wait(command: Parser) -> None:
    summary = "how long to wait out an outage (default: 30)"
    command.add_argument("--wait", type=_seconds, default=30, metavar="SECONDS", help=summary)


def _add_pairs(command: Parser, option: str) -> None:
    command.add_argument(option, type=_pair, action="append", default=[], metavar="NAME=VALUE")


def _add_executions(commands: Any) -> None:
    def action(name: str, summary: str) -> Parser:
        command = _add_command(actions, name, _in_project(f"executions:{name}_run"), summary)
        command.add_argument("id", help="a run's id, or a flow's name for its latest run")
        return command

    default = _in_project("executions:list_runs")
    group = _add_command(commands, "executions", default, "list, inspect and steer runs of tasks")
    group.set_defaults(flow=None, state=[], limit=20, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = _add_command(actions, "list", default, "one line for each, the newest first")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--state", type=str.upper, action="append", default=[])
    listing.add_argument("--limit", type=_count, default=20, help="default: 20")
    listing.add_argument("--json", action="store_true", help="JSON Lines")
    show = action("show", "its inputs, tasks, attempts and outputs")
    show.add_argument("--json", action="store_true")
    logs = action("logs", "its log")
    logs.add_argument("--task", help="only this task's lines")
    logs.add_argument("--json", action="store_true", help="JSON Lines")
    action("follow", "show each task as it goes, until the run ends")
    resume = action("resume", "go on after a pause")
    _add_pairs(resume, "--input")
    resume.add_argument("--task", help="which pause, where there are several")
    restart = action("restart", "run it again from where it failed")
    restart.add_argument("--latest", action="store_true", help="with the flow as it is now")
    action("kill", "stop it, with its processes and subflows")
    file = _add_command(
        actions, "file", _in_project("executions:print_file"), "print a stored file"
    )
    file.add_argument("uri", help="a task's output, kestra:///…")


def _add_schedules(commands: Any) -> None:
    def action(name: str, function: str, summary: str) -> Parser:
        command = _add_command(actions, name, _in_project(f"schedules:{function}"), summary)
        command.add_argument("flow")
        command.add_argument("--trigger", help="which of the flow's schedules")
        return command

    default = _in_project("schedules:list_schedules")
    group = _add_command(commands, "schedules", default, "list, pause, run and backfill schedules")
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = _add_command(actions, "list", default, "each one's next instant and last run")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--json", action="store_true", help="JSON Lines")
    action("pause", "pause_schedules", "start no runs until it is unpaused")
    action("unpause", "unpause_schedules", "go on from the present")
    _add_wait(action("run", "run_schedule", "run it now"))
    backfill = action("backfill", "backfill_schedule", "run past instants, the oldest first")
    add = partial(backfill.add_argument, type=_moment, required=True, metavar="TIME")
    add("--from", dest="first", help="a date or a time, in the schedule's zone")
    add("--to", dest="last", help="included; a date alone is all of that day")
    backfill.add_argument("--again", action="store_true", help="also those that have run before")
    backfill.add_argument("--dry-run", action="store_true", help="only print the instants")


def _add_dead_letters(commands: Any) -> None:
    def action(name: str, function: str, summary: str) -> Parser:
        return _add_command(actions, name, _in_project(f"dead_letters:{function}"), summary)

    default = _in_project("dead_letters:list_letters")
    group = _add_command(commands, "dead-letters", default, "list, replay and drop bad records")
    group.set_defaults(flow=None, json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = action("list", "list_letters", "one line for each")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--json", action="store_true", help="JSON Lines, with the raw bytes")
    show = action("show", "show_letter", "all about one")
    show.add_argument("id", type=_letter_id)
    show.add_argument("--raw", action="store_true", help="only its bytes, as they arrived")
    replay = action("replay", "replay_letters", "send them to the sinks that missed them")
    drop = action("drop", "drop_letters", "delete them for good")
    for command in (replay, drop):
        command.add_argument("flow")
        command.add_argument(
            "id", nargs="*", type=_letter_id, default=[], help="default: all of the flow's"
        )
    replay.add_argument("--overwrite", action="store_true", help="even over rows that may be newer")
    _add_wait(replay)


def _add_positions(commands: Any) -> None:
    def action(name: str, summary: str) -> Parser:
        return _add_command(actions, name, _in_project(f"positions:{name}_positions"), summary)

    default = _in_project("positions:show_positions")
    group = _add_command(commands, "positions", default, "show, move and reset sinks' positions")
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
    default = _in_project("connections:list_connections")
    group = _add_command(commands, "connections", default, "list and test connections")
    group.set_defaults(json=False)
    actions = group.add_subparsers(metavar="ACTION")
    listing = _add_command(actions, "list", default, "those in headrace.yaml, without secrets")
    trial = _in_project("connections:test_connections")
    test = _add_command(actions, "test", trial, "connect and log in, and say which step fails")
    test.add_argument("name", nargs="*", help="names or URLs; default: all")
    for command in (listing, test):
        command.add_argument("--json", action="store_true", help="JSON Lines")


def _add_preview(commands: Any) -> None:
    preview = _add_command(commands, "preview", _preview, "show how a file would be read")
    preview.add_argument("file", type=Path)
    preview.add_argument("--rows", type=_count, default=10, metavar="N", help="default: 10")
    add = preview.add_argument_group("reader options, as a flow has them").add_argument
    for name in READER_OPTIONS:
        add("--" + re.sub("[A-Z]", lambda letter: f"-{letter[0].lower()}", name), dest=name)


def build_parser() -> Parser:
    parser = Parser(
        prog="headrace",
        description="Kafka, webhooks and files into MySQL and CSV, exactly once.",
        epilog="Exit status: 0 done, 1 failed, 2 invalid flow or usage, 3 done with dead letters.",
    )
    parser.add_argument(
        "--version", action="store_const", dest="handler", const=_version, help="print the version"
    )
    _add_common(parser)
    commands = parser.add_subparsers(metavar="COMMAND")

    serve = _add_command(commands, "serve", _in_project("cli:_serve"), "run every flow")
    serve.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    serve.add_argument("--port", type=_port, default=8080, help="default: 8080")

    run = _add_command(commands, "run", _in_project("cli:_run"), "run one flow once")
    run.add_argument("flow", help="its file or its name")
    _add_pairs(run, "--input")
    _add_pairs(run, "--label")
    _add_wait(run)

    check = _add_command(commands, "check", _check, "validate flows; print each sink's guarantee")
    check.add_argument("path", nargs="?", type=Path, help="a flow, a folder of them, or a project")
    init = _add_command(commands, "init", _init, "start a project")
    init.add_argument("folder", nargs="?", type=Path)
    _add_command(commands, "schema", _schema, "print the JSON Schema of a flow, for editors")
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


def _in_project(function: str) -> Handler:
    """Runs the coroutine that `module:function` makes from the project and the arguments."""

    def handle(arguments: argparse.Namespace) -> int:
        from . import logs
        from .project import Project

        project = Project(arguments.project)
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
        print(redact(str(error)), file=sys.stderr)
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

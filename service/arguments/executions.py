"""The arguments of `headrace executions`."""

from typing import Any

from . import Parser, add_command, add_pairs, count, in_project

LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR")


def add_to(commands: Any) -> None:
    def command(group: Any, name: str, function: str, summary: str) -> Parser:
        handler = in_project(f"commands.executions:{function}")
        return add_command(group, name, handler, summary, remote=True)

    def action(name: str, summary: str) -> Parser:
        parser = command(actions, name, f"{name}_run", summary)
        parser.add_argument("id", help="a run's id, or a flow's name for its latest run")
        return parser

    group = command(commands, "executions", "list_runs", "list, inspect and steer runs of tasks")
    group.set_defaults(
        flow=None, state=[], label=[], trigger=None, parent=None, limit=20, json=False
    )
    actions = group.add_subparsers(metavar="ACTION")
    listing = command(actions, "list", "list_runs", "one line for each, the newest first")
    listing.add_argument("flow", nargs="?")
    listing.add_argument("--state", type=str.upper, action="append", default=[])
    add_pairs(listing, "--label")
    listing.add_argument("--trigger", metavar="ID", help="or :person, or :parent for subflows")
    listing.add_argument("--parent", metavar="RUN", help="the id of the run that started them")
    listing.add_argument("--limit", type=count, default=20, help="default: 20")
    listing.add_argument("--json", action="store_true", help="JSON Lines")
    show = action("show", "its inputs, tasks, attempts and outputs")
    show.add_argument("--json", action="store_true")
    logs = action("logs", "its log")
    logs.add_argument("--task", help="only this task's lines")
    logs.add_argument("--level", type=str.upper, choices=LEVELS, default="TRACE", help="or worse")
    logs.add_argument("--json", action="store_true", help="JSON Lines")
    action("follow", "show each task as it goes, until the run ends")
    action("pause", "let its working tasks finish, and begin no more")
    resume = action("resume", "go on after a pause")
    add_pairs(resume, "--input")
    resume.add_argument("--task", help="which pause, where there are several")
    restart = action("restart", "run it again from where it failed")
    replay = action("replay", "start a new run with the same inputs")
    replay.add_argument("--from", dest="key", help="take over the tasks that passed before this")
    for each in (restart, replay):
        each.add_argument("--latest", action="store_true", help="with the flow as it is now")
    action("kill", "stop it, with its processes and subflows")
    delete = command(actions, "delete", "delete_run", "delete one, with its log and files")
    delete.add_argument("id", help="a run's id")
    file = command(actions, "file", "print_file", "print a stored file")
    file.add_argument("uri", help="a task's output, kestra:///…")

"""The arguments of `headrace executions`."""

from typing import Any

from . import Parser, add_command, add_pairs, count, in_project


def add_to(commands: Any) -> None:
    def action(name: str, summary: str) -> Parser:
        command = add_command(actions, name, in_project(f"executions:{name}_run"), summary)
        command.add_argument("id", help="a run's id, or a flow's name for its latest run")
        return command

    default = in_project("executions:list_runs")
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
    file = add_command(actions, "file", in_project("executions:print_file"), "print a stored file")
    file.add_argument("uri", help="a task's output, kestra:///…")

"""`headrace positions`."""

from argparse import Namespace

import orjson

from ...config.errors import Halt, Invalid
from ..api.client import connect
from ..api.operations import positions as api
from ..logs import printable
from ..project import Project
from . import DONE


async def show_positions(project: Project, arguments: Namespace) -> int:
    ask = api.ReadPositions(flow=arguments.flow or None, limit=None)
    async with connect(project, arguments) as client:
        sinks = (await client.perform(api.read_positions, ask)).sinks
    for sink in sinks:
        if not sink.error:
            (_print_json if arguments.json else _print_plain)(sink)
    if errors := [each.error for each in sinks if each.error]:
        raise Halt("\n".join(dict.fromkeys(errors)))
    return DONE


def _print_plain(own: api.SinkPositions) -> None:
    end = "" if own.streams else ": nothing yet"
    print(printable(f"{own.flow} -> {own.sink} ({own.target}){end}"))
    for each in own.streams:
        note = f"  (left by {each.left_by})" if each.left_by else ""
        print(printable(f"  {each.stream}  {each.offset}{note}"))


def _print_json(own: api.SinkPositions) -> None:
    for each in own.streams:
        flow, sink = each.left_by.split("/", 1) if each.left_by else (own.flow, own.sink)
        fields = {"target": own.target, "stream": each.stream, "offset": each.offset}
        print(orjson.dumps({"flow": flow, "sink": sink} | fields).decode())


async def move_positions(project: Project, arguments: Namespace) -> int:
    ask = api.MovePositions(flow=arguments.flow, previous=arguments.previous, sink=arguments.sink)
    async with connect(project, arguments) as client:
        return _report(await client.perform(api.move_positions, ask))


async def reset_positions(project: Project, arguments: Namespace) -> int:
    ask = api.ResetPositions(
        flow=arguments.flow, sink=arguments.sink, stream=arguments.stream, to=arguments.to
    )
    async with connect(project, arguments) as client:
        try:
            return _report(await client.perform(api.reset_positions, ask))
        except Invalid as error:
            raise Invalid(f"--{error}" if str(error).startswith("to: ") else str(error)) from None


def _report(changes: api.PositionChanges) -> int:
    for line in changes.done:
        print(printable(line))
    return DONE

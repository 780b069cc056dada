"""A flow must not watch the files or read the topic that it writes: it would never end."""

import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from ..config.document import Location
from ..config.remotes import Address, S3Connection
from ..connections.file_sinks import FileSink
from ..connections.remote.patterns import Pattern
from ..engine.contracts import Trigger
from ..engine.plan import Plan, PlanError, walk
from ..engine.runs.graph import Graph
from ..sinks.kafka import KafkaSink
from ..triggers.file import FileTrigger
from ..triggers.file.kestra import Watching
from ..triggers.kafka import KafkaTrigger


def refuse_feedback(loaded: Plan | Graph, root: Path) -> None:
    named = (each.as_file if isinstance(each, Watching) else each for each in loaded.triggers)
    triggers = list(named)
    if isinstance(loaded, Plan):
        _check(loaded, ("pipeline",), triggers, root)
        return
    from ..tasks.pipeline import Pipeline

    for task, location, *_ in loaded.nodes.values():
        if isinstance(task, Pipeline) and (plan := task.sample_plan(loaded.flow.name)):
            _check(plan, (*location, "stages"), triggers, root)


def _check(plan: Plan, stages: Location, triggers: Sequence[Trigger], root: Path) -> None:
    for node in walk(plan.nodes):
        for trigger in triggers:
            sink = node.plugin
            if isinstance(sink, KafkaSink) and _reads(trigger, sink):
                raise PlanError(
                    f"the trigger '{trigger.name}' reads this topic, so the flow would read its "
                    "own records again and again; write to another topic",
                    (*stages, *node.location[1:], "topic"),
                )
            if (
                isinstance(trigger, FileTrigger)
                and isinstance(sink, FileSink)
                and _watches(trigger, root, sink)
            ):
                raise PlanError(
                    f"the trigger's path '{trigger.address or trigger.path}' matches what this "
                    "sink writes, so the flow would load its own rows again and again; write to "
                    "another folder",
                    (*stages, *node.location[1:], "path"),
                )


def _reads(trigger: Trigger, sink: KafkaSink) -> bool:
    return (
        isinstance(trigger, KafkaTrigger)
        and bool(re.match(trigger.topic_pattern, sink.topic))
        and sink.connection.kind == "kafka"  # not a secret that is unset
        and not set(trigger.connection.addresses).isdisjoint(sink.connection.addresses)
    )


def _watches(trigger: FileTrigger, root: Path, sink: FileSink) -> bool:
    file, watched = sink.sample_output, trigger.address
    if isinstance(file, Path):
        return not watched and _watches_local(trigger, root, Path(os.path.realpath(file)))
    if not watched or _realm(watched) != _realm(file):
        return False
    key, moved, pattern = posixpath.normpath(file.key), trigger.moved_prefix, Pattern(watched.key)
    if moved and key.startswith(moved) and not f"{pattern.folder}/".startswith(moved):
        return False
    is_its_folder = pattern.only == posixpath.dirname(key)
    return (is_its_folder or pattern.matches(key)) and trigger.admits(key)


def _realm(address: Address) -> object:
    """Within which a key means the same file."""
    server = address.server
    if not server.is_rendered:
        return object()
    if isinstance(server, S3Connection):
        return server.bucket, (server.endpoint or "").rstrip("/")
    return server.address, server.login[0]


def _watches_local(trigger: FileTrigger, root: Path, file: Path) -> bool:
    if trigger.move_to and file.is_relative_to(os.path.realpath(root / trigger.move_to)):
        return False
    pattern = Path(os.path.realpath(root / trigger.path))
    if pattern == file.parent:  # a folder stands for the files in it
        pattern /= "*"
    # The project's own path is no pattern, whatever characters it holds.
    shared = Path(os.path.commonpath([pattern.parent, file.parent]))
    found = Pattern(str(pattern.relative_to(shared))).matches(str(file.relative_to(shared)))
    return found and trigger.admits(str(file))

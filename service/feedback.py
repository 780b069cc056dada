"""A flow must not watch the files that it writes: it would load its own rows without end."""

import os
from collections.abc import Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path

from ..config.document import Location
from ..engine.plan import Plan, PlanError, walk
from ..engine.runs.graph import Graph
from ..formats.sidecar import segment_name
from ..sinks.csv import CsvSink
from ..tasks.pipeline import Pipeline
from ..triggers.file import FileTrigger


def refuse_feedback(loaded: Plan | Graph, root: Path) -> None:
    triggers = [each for each in loaded.triggers if isinstance(each, FileTrigger)]
    if isinstance(loaded, Plan):
        _check(loaded, ("pipeline",), triggers, root)
        return
    for task, location, *_ in loaded.nodes.values():
        if isinstance(task, Pipeline) and (plan := task.sample_plan(loaded.flow.name)):
            _check(plan, (*location, "stages"), triggers, root)


def _check(plan: Plan, stages: Location, triggers: Sequence[FileTrigger], root: Path) -> None:
    for node in walk(plan.nodes):
        for trigger in triggers:
            if isinstance(node.plugin, CsvSink) and _watches(trigger, root, _output(node.plugin)):
                raise PlanError(
                    f"the trigger's path '{trigger.path}' matches what this sink writes, so the "
                    "flow would load its own rows again and again; write to another folder",
                    (*stages, *node.location[1:], "path"),
                )


def _output(sink: CsvSink) -> Path:
    """A file that the sink could write."""
    if sink.write_mode != "segments":
        return sink.path
    partition = datetime.now().strftime(sink.partition_by.format) if sink.partition_by else ""
    return sink.path.parent / partition / segment_name(sink.path, 1)


def _watches(trigger: FileTrigger, root: Path, file: Path) -> bool:
    file = Path(os.path.realpath(file))
    if trigger.move_to and file.is_relative_to(os.path.realpath(root / trigger.move_to)):
        return False
    pattern = Path(os.path.realpath(root / trigger.path))
    if pattern == file.parent:  # a folder stands for the files in it
        pattern /= "*"
    # The project's own path is no pattern, whatever characters it holds.
    shared = len(Path(os.path.commonpath([pattern, file])).parts)
    return _matches(pattern.parts[shared:], file.parts[shared:])


def _matches(pattern: Sequence[str], names: Sequence[str]) -> bool:
    """As `glob` would, but for a file that need not exist."""
    if not pattern or not names:
        return not names and all(part == "**" for part in pattern)
    hidden = names[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(pattern[1:], names) or (not hidden and _matches(pattern, names[1:]))
    return not hidden and fnmatchcase(names[0], pattern[0]) and _matches(pattern[1:], names[1:])

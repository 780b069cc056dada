"""A flow's tasks as a tree, checked for what would go wrong in every run."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...config.document import Location
from ...config.errors import suggest
from ...config.expressions import template
from ...config.flow import Flow
from ...config.model import Loading, templates_in
from ..contracts import Trigger
from ..plan import PlanError, enabled_triggers
from .contracts import Branch, Group, Task
from .variables import OF_EVENT, OF_INPUT, OF_RUN, OF_TASK


class Node(NamedTuple):
    task: Task
    location: Location
    ranks: dict[Location, int]
    """Its place in each list around it whose tasks run one after another, and once."""
    lent: frozenset[str]

    def precedes(self, other: "Node") -> bool:
        return any(other.ranks.get(tasks, 0) > rank for tasks, rank in self.ranks.items())


class Graph:
    def __init__(self, flow: Flow, file: str, source: str, loading: Loading) -> None:
        self.flow, self.file, self.source, self.loading = flow, file, source, loading
        self.revision = 0
        """It has one once an executor has stored it."""
        self.triggers = enabled_triggers(flow)
        self.nodes: dict[str, Node] = {}
        self._problems: list[tuple[str, Location]] = []
        inputs = {each.id.partition(".")[0] for each in flow.inputs}
        self._declared = {"inputs": inputs, "vars": set(flow.variables)}
        for key, tasks in (
            ("tasks", flow.tasks),
            ("errors", flow.errors),
            ("finally", flow.cleanup),
        ):
            self._grow(Branch((key,), tasks), (), True, {}, frozenset())
        for node in self.nodes.values():
            self._check_task(node)
        for index, each in enumerate(flow.inputs):
            self._check(each.defaults, ("inputs", index, "defaults"), OF_INPUT)
        for index, output in enumerate(flow.outputs):
            self._check(output.value, ("outputs", index, "value"), OF_RUN)
        for index, trigger in enumerate(flow.triggers):
            for key in ("inputs", "labels", "conditions"):
                self._check(trigger.written.get(key), ("triggers", index, key), OF_EVENT)
            if isinstance(trigger, Trigger) and trigger in self.triggers:
                for location, problem in input_problems(flow, trigger.inputs):
                    message = f"the trigger '{trigger.name}' could start no run: {problem}"
                    self._problems.append((message, ("triggers", index, *location)))
        if self._problems:
            raise PlanError(*self._problems[0], *self._problems[1:])

    def _grow(
        self,
        branch: Branch,
        above: Location,
        ordered: bool,
        ranks: dict[Location, int],
        lent: frozenset[str],
    ) -> None:
        for index, task in enumerate(branch.tasks):
            assert isinstance(task, Task)
            here = (*above, *branch.location, *(() if branch.single else (index,)))
            if task.id in self.nodes:
                raise PlanError(f"two tasks have the id '{task.id}'", (*here, "id"))
            own = {**ranks, here[:-1]: index} if ordered and not branch.single else ranks
            node = self.nodes[task.id] = Node(task, here, own, lent | task.lends)
            if isinstance(task, Group):
                for each in _branches(task):
                    self._grow(each, here, ordered and task.ordered, own, node.lent)

    def _check_task(self, node: Node) -> None:
        task = node.task
        if objection := task.objection(self.flow):
            self._problems.append((objection[1], (*node.location, objection[0])))
        children = task.keys_of(task.nested) if isinstance(task, Group) else ()
        own = {k: v for k, v in task.written.items() if k not in (*children, "description")}
        self._check(own, node.location, OF_TASK | node.lent, node)

    def _check(
        self, value: Any, at: Location, known: frozenset[str], node: Node | None = None
    ) -> None:
        for location, source in templates_in(value, *at):
            parsed = template(source)
            for path in sorted(parsed.paths | parsed.optional_paths, key=str):
                if problem := self._problem(path, path in parsed.paths, known, node):
                    self._problems.append((problem, location))

    def _problem(
        self, path: Sequence[Any], required: bool, known: frozenset[str], node: Node | None
    ) -> str | None:
        root, name = path[0], str(path[1]) if len(path) > 1 else None
        if root not in known:
            return (
                f"there is no variable '{root}' here; {suggest(root, known)}" if required else None
            )
        if root in ("outputs", "tasks") and name and name not in self.nodes:
            return f"{root}.{name}: the flow has no task '{name}'; {suggest(name, self.nodes)}"
        if root == "outputs" and required and name and node and node.precedes(self.nodes[name]):
            return f"outputs.{name}: the task '{name}' runs after this one"
        declared = self._declared
        if required and root in declared and name and name not in declared[root]:
            return f"{root}.{name} is not declared; {suggest(name, declared[root])}"
        return None


def input_problems(flow: Flow, given: Any) -> Iterator[tuple[Location, str]]:
    """What is wrong with the `inputs` of a trigger or a subflow, however they are rendered."""
    if not isinstance(given, dict) or any(templates_in([*given])):
        return
    name, declared = flow.name, {each.id: each for each in flow.inputs}
    for key, value in given.items():
        if key not in declared:
            yield ("inputs", key), f"{name} has no input '{key}'; {suggest(key, declared)}"
        elif value not in (None, "") and not any(templates_in(value)):
            try:
                declared[key].take(value)
            except ValueError as error:
                yield ("inputs", key), f"the input '{key}' of {name}: {error}"
    for key, each in declared.items():
        if key not in given and each.as_far_as_given().required:
            yield ("inputs",), f"{name} requires the input '{key}'"


def _branches(group: Group) -> list[Branch]:
    return [
        *group.branches(),
        Branch(("errors",), group.errors),
        Branch(("finally",), group.cleanup),
    ]

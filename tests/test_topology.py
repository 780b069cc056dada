"""The graph of a flow."""

from headrace.config.document import Document
from headrace.service.project import Project
from headrace.service.topology import topology


def drawn(tmp_path, text):
    document = Document(text, "flow.yaml")
    graph = topology(Project(tmp_path).parse(document), document)
    names = {node.id: node.name for node in graph.nodes}
    arrows = {
        f"{names[e.source]} {'!' if e.on_failure else '>'} {names[e.target]}" for e in graph.edges
    }
    return {node.name: node for node in graph.nodes}, arrows


def test_a_pipeline_is_drawn_as_its_rows_travel(tmp_path):
    nodes, arrows = drawn(
        tmp_path,
        """id: a
triggers: [{type: webhook, public: true}]
columns: {n: integer}
pipeline:
  - {id: raw, type: csv, path: raw.csv}
  - type: route
    branches:
      - {when: n > 1, pipeline: [{id: big, type: csv, path: big.csv}]}
      - {otherwise: true, pipeline: [{id: small, type: csv, path: small.csv}]}
  - {type: sql, query: select n from rows}
  - {type: log}
""",
    )
    assert arrows == {
        *("webhook > columns", "columns > raw", "columns > route", "route > sql", "sql > log"),
        *("route > route-when-1", "route-when-1 > big"),
        *("route > route-when-2", "route-when-2 > small"),
    }
    assert [nodes[f"route-when-{n}"].detail for n in (1, 2)] == ["n > 1", "otherwise"]
    assert (nodes["big"].kind, nodes["big"].detail, nodes["big"].line) == ("sink", "big.csv", 8)


def test_tasks_are_drawn_in_their_groups(tmp_path):
    nodes, arrows = drawn(
        tmp_path,
        """id: a
tasks:
  - id: both
    type: io.kestra.plugin.core.flow.Parallel
    tasks: [{id: p, type: log, message: a}, {id: q, type: log, message: a}]
  - {id: choose, type: if, condition: x, then: [{id: get, type: httpRequest, uri: "http://a:hunter2@b"}]}
  - id: dag
    type: dag
    tasks:
      - {task: {id: late, type: log, message: a}, dependsOn: [early]}
      - {task: {id: early, type: log, message: a}}
errors: [{id: tell, type: log, message: a}]
finally: [{id: tidy, type: log, message: a}]
""",
    )
    assert arrows == {
        *("both > choose", "choose > dag", "early > late"),
        *("dag ! errors", "dag > finally", "errors > finally"),
    }
    parents = [nodes[name].parent for name in ("q", "get", "then", "tidy")]
    assert parents == ["task:both", "lane:tasks/1/then", "task:choose", "lane:finally"]
    assert (nodes["both"].type, nodes["get"].detail) == ("parallel", "http://a:***@b")

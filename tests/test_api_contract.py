"""Every route keeps to the OpenAPI document, whatever it is sent."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from console import Api
from harness import PUBLIC_HOOK, eventually

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
ENDLESS = "follow_flows|follow_pipeline"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("methods", ["GET", "POST|PUT|DELETE"], ids=["reading", "changing"])
def test_schemathesis_finds_no_fault(project, methods):
    project.write("headrace.yaml", "connections: {local: 'duckdb:data/local.duckdb'}\n")
    project.flow(
        {"type": "duckdb", "connection": "local", "table": "t"},
        id="stream",
        columns={"n": "integer"},
    )
    project.tasks(
        {"id": "file", "type": "write", "content": "a,b\n1,2\n", "extension": ".csv"},
        id="job",
        namespace="shop",
        triggers=[{"type": "schedule", "cron": "0 0 1 1 *"}, PUBLIC_HOOK],
    )
    api = Api(service := project.serve(), project)
    run = api("POST", "/flows/shop.job/executions", wait="true")["id"]
    service.post([{"n": 1}, {"n": "bad"}], flow="stream")
    eventually(lambda: api("GET", "/dead-letters")["results"])
    file = api("GET", f"/runs/{run}/tasks/file")["outputs"]["uri"]
    api("PUT", "/namespaces/shop/kv/a", '"b"')
    of_run = {"id": run, "key": "file", "uri": file, "path": file}
    known = {
        "*": {"flow": "shop.job", "namespace": "shop", "flowId": "job", "connection": "local"},
        **dict.fromkeys(("runs", "executions", "logs"), of_run),
        **{name: {"flow": "stream"} for name in ("pipelines", "positions")},
        "dead-letters": {"flow": "stream", "id": 1},
        "connections": {"name": "local"},
        "flows": {"id": "job"},
        "namespaces": {"key": "a"},
        "revisions": {"number": 1},
    }
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run"),
            *(f"{service.url}/api/v1/openapi.json", "--url", service.url),
            *("--header", f"Authorization: Bearer {api.token}", "--checks", CHECKS),
            *("--include-method-regex", methods, "--exclude-operation-id-regex", ENDLESS),
            *("--phases", "fuzzing", "--max-examples", os.environ.get("EXAMPLES", "12")),
            *("--seed", os.environ.get("SEED", "1"), "--generation-database", "none"),
            *("--suppress-health-check", "all", "--request-timeout", "120", "--no-shrink"),
        ],
        cwd=project.root.parent,
        env=os.environ
        | {"SCHEMATHESIS_HOOKS": "fuzzing_hooks", "PYTHONPATH": str(Path(__file__).parent)}
        | {"KNOWN_NAMES": json.dumps(known)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "unexpectedly" not in service.log

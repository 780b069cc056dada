"""What can be checked of the Dockerfile and the Compose project without a Docker engine."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from harness import eventually
from headrace.config.settings import Settings

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples/orders"
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def instruction(name):
    """The argument of the last such instruction."""
    return re.findall(rf"(?m)^{name} (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""))[
        -1
    ]


def test_the_image_is_not_root_and_owns_its_volumes():
    user = instruction("USER").partition(":")[0]
    assert int(user) > 0
    assert f"--uid {user} " in instruction("RUN")
    volumes = json.loads(instruction("VOLUME"))
    assert f"{instruction('WORKDIR')}/.headrace" in volumes
    assert set(volumes) < set(instruction("RUN").partition("-o headrace")[2].split())
    assert set(volumes) < {each.split(":")[1] for each in SERVICES["headrace"]["volumes"]}


def test_the_health_check_follows_the_service(project):
    project.flow({"type": "csv", "path": "out.csv"})
    project.write("http.py", "raise SystemExit('a file of the project shadows a library')")
    service = project.serve()
    words = instruction("HEALTHCHECK").partition("CMD")[2]
    _, *arguments = json.loads(words.replace(instruction("EXPOSE"), service.url.split(":")[-1]))

    def healthy():
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=project.root, capture_output=True).returncode == 0

    assert healthy()
    service.stop()
    assert not healthy()


def test_compose_mounts_what_exists_and_publishes_only_on_loopback():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        mounted = [each.split(":")[0] for each in service.get("volumes", ()) if each[0] == "."]
        assert all((ROOT / path).exists() for path in mounted)
    assert int(SERVICES["headrace"]["stop_grace_period"][:-1]) > Settings().drain_timeout
    (job,) = yaml.safe_load((ROOT / "examples/monitoring/prometheus.yml").read_text())[
        "scrape_configs"
    ]
    assert job["static_configs"] == [{"targets": [f"headrace:{instruction('EXPOSE')}"]}]


def test_the_example_project_runs(project, mysql, kafka):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    topic = kafka.topic()
    for name, theirs, ours in [
        ("headrace.yaml", "kafka://kafka:9092", kafka.url),
        ("headrace.yaml", "shop@mysql:3306/shop", f"admin@{mysql.url.rpartition('@')[2]}"),
        ("flows/orders.yaml", "topic: orders", f"topic: {topic}, group: {topic}"),
    ]:
        text = (project.root / name).read_text()
        assert theirs in text
        project.write(name, text.replace(theirs, ours))
    project.env = {"ORDERS_KEY": "example-key", "SHOP_PASSWORD": mysql.server.password}
    assert project.env.keys() == SERVICES["headrace"]["environment"].keys()
    service = project.serve()
    order = {"item": "Kettle", "price": 39.9, "quantity": 1}
    kafka.send(topic, [{"order_id": 5} | order])
    key = {"Authorization": "Bearer example-key"}
    assert service.post({"order_id": 4} | order, key, "orders").status == 202
    eventually(lambda: mysql.count("orders") == len(project.csv("out/orders.csv")) == 4)

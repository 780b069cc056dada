"""Each contestant's own environment, made on first use."""

import os
import shutil
from pathlib import Path

import programs
import servers

from . import ROOT

HOME = servers.PROGRAMS / "peers"
PACKAGES = {
    "headrace": ["--editable", str(ROOT)],
    "confluent": ["confluent-kafka==2.16.2", "orjson"],
    "bytewax": ["bytewax[kafka]==0.21.1", "orjson"],
    "confluent-pandas": ["confluent-kafka==2.16.2", "orjson", "pandas==3.1.2", "pyarrow"],
    "quix": ["quixstreams[postgresql]==3.28.1"],
    "pathway": ["pathway==0.33.0", "opentelemetry-sdk<1.39"],
    "pandas": ["pandas==3.1.2", "pyarrow", "sqlalchemy"],
    "paramiko": ["paramiko==5.1.0", "pandas==3.1.2", "pyarrow", "sqlalchemy"],
    "boto3": ["boto3==1.45.11"],
    "dlt-s3": ["dlt[sqlalchemy,s3]==1.31.0"],
    "openpyxl": ["pandas==3.1.2", "openpyxl==3.1.5", "lxml", "pyarrow", "sqlalchemy"],
    "airflow": ["apache-airflow==3.4.1", "aiomysql", "PyMySQL<1.2.1"],
    "paho": ["paho-mqtt==2.2.0", "orjson"],
    "dlt": ["dlt[sqlalchemy,parquet]==1.31.0"],
}
CONNECT_JARS = [
    "io.debezium:debezium-connector-jdbc:3.4.0.Final",
    "org.apache.kafka:connect-runtime:4.3.1",
    "com.mysql:mysql-connector-j:9.6.0",
    "org.slf4j:slf4j-simple:1.7.36",
]
# Debezium's own POM names other repositories.
CENTRAL_ONLY = """<settings><mirrors><mirror><id>none</id><mirrorOf>*,!central</mirrorOf>
<url>file:///nowhere</url><blocked>true</blocked></mirror></mirrors></settings>"""
NO_TELEMETRY = {"RUNTIME__DLTHUB_TELEMETRY": "false", "PATHWAY_MONITORING_SERVER": ""}


def python(peer: str) -> Path:
    """All get the same Python, and mysqlclient, the fastest driver, from conda-forge."""
    prefix = HOME / peer
    # Headrace's own dependencies change with it.
    wanted = (ROOT / "pyproject.toml").read_text() if peer == "headrace" else str(PACKAGES[peer])
    if not (done := prefix / "installed").exists() or done.read_text() != wanted:
        print(f"Installing {peer}", flush=True)
        create = ["micromamba", "create", "-y", "-r", servers.PROGRAMS / "conda", "-p", prefix]
        channel = ["--override-channels", "-c", "conda-forge"]
        if not done.exists():
            programs.run([*create, *channel, "python=3.12", "pip", "mysqlclient"])
        programs.run([prefix / "bin/python", "-m", "pip", "install", *PACKAGES[peer]])
        done.write_text(wanted)
    return prefix / "bin/python"


def connect_jars() -> Path:
    jars = HOME / "connect"
    if not (jars / "installed").exists():
        print("Installing Kafka Connect", flush=True)
        jars.mkdir(parents=True, exist_ok=True)
        dependency = (
            "<dependency><groupId>{}</groupId><artifactId>{}</artifactId>"
            "<version>{}</version></dependency>"
        )
        (jars / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId>"
            "<artifactId>connect</artifactId><version>1</version><dependencies>"
            + "".join(dependency.format(*each.split(":")) for each in CONNECT_JARS)
            + "</dependencies></project>"
        )
        (jars / "settings.xml").write_text(CENTRAL_ONLY)
        fetch = ["dependency:copy-dependencies", "-DoutputDirectory=."]
        programs.run(["mvn", "-B", "-q", "-gs", "settings.xml", *fetch], jars)
        (jars / "installed").touch()
    return jars


def wrk() -> list[str]:
    if found := shutil.which("wrk"):
        return [found]
    if not (prefix := servers.PROGRAMS / "wrk").exists():
        programs.unpack_debian(prefix, ["wrk"])
    libraries = os.pathsep.join(map(str, prefix.glob("usr/lib/*-linux-gnu")))
    return ["env", f"LD_LIBRARY_PATH={libraries}", f"{prefix}/usr/bin/wrk"]

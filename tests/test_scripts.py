"""Shell and Python tasks, and the working directory."""

import importlib.util
import json
import os
import re
import time
import zipfile
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from harness import PUBLIC_HOOK, Project, eventually
from headrace.config.errors import Invalid
from headrace.connections.workspace import globs
from headrace.service.project import Project as LoadedProject

AWKWARD = 'O\'Brien; $(touch x) -- "`touch x`" \\ {{ 1 }} é'
TEXT = [{"id": "text", "type": "STRING"}]
PROCESS = {"type": "io.kestra.plugin.core.runner.Process"}


def shell(*commands, **keys):
    return {"type": "io.kestra.plugin.scripts.shell.Commands", "commands": commands, **keys}


def python(script, **keys):
    return {"type": "io.kestra.plugin.scripts.python.Script", "script": script, **keys}


def directory(*tasks, **keys):
    named = [{"id": f"c{number}"} | task for number, task in enumerate(tasks, 1)]
    return {"type": "io.kestra.plugin.core.flow.WorkingDirectory", "tasks": named, **keys}


def run(project, *tasks, text=None, state="SUCCESS", **keys):
    project.tasks(*tasks, **keys, **({} if text is None else {"inputs": TEXT}))
    execution = project.execute(**({} if text is None else {"text": text}))
    assert execution.state == state, execution.log
    return execution


def kept(execution, task="t1"):
    files = execution.outputs[task]["outputFiles"]
    return {name: execution.file(uri).read_text() for name, uri in files.items()}


def areas(project):
    return [*project.root.glob(".headrace/files/*/task-*")]


def latest(project):
    return project.execution(eventually(project.runs)[-1].id)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "Ann's project")
    yield project
    project.close()


@pytest.fixture
def offline(tmp_path):
    """The variables that have pip install from a folder, which has two small packages."""
    for name, version in ("greeting", "1.0"), ("greeting", "2.0"), ("cowsay", "6.1"):
        with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}.py", f"version = '{version}'\ncow = print\n")
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}


# Log and outputs


def test_it_logs_and_reports(project):
    message = {
        "outputs": {"price": 1.10, "b": [1]},
        "metrics": [{"name": "rows", "type": "counter", "value": 3}],
        "logs": [{"level": "WARN", "message": "slow"}],
    }
    execution = run(project, shell("echo out", "echo err >&2", f"echo '::{json.dumps(message)}::'"))
    assert {(each.level, each.message) for each in execution.lines} == {
        ("INFO", "out"),
        ("ERROR", "err"),
        ("WARN", "slow"),
    }
    assert execution.outputs["t1"] == {
        "exitCode": 0,
        "vars": {"price": Decimal("1.1"), "b": [1]},
        "metrics": message["metrics"],
        "outputFiles": {},
    }
    assert not areas(project)


@pytest.mark.parametrize("line", ['{"outputs":{"a":b}}', '{"outputs":[1]}', '{"output":{"a":1}}'])
def test_an_unreadable_report_is_a_warning(project, line):
    assert "cannot be read" in run(project, shell(f"echo '::{line}::'"), state="WARNING").log[0]


def test_a_long_report_is_whole_and_a_long_line_is_cut(project):
    script = """print('::{"outputs":{"a":"%s"}}::' % ("a" * 10**6)); print("b" * 10**7)"""
    execution = run(project, python(script))
    assert execution.outputs["t1"]["vars"] == {"a": "a" * 10**6}
    assert execution.log == ["b" * 60_000 + "… (10,000,000 characters)"]


def test_an_endless_report_fails(project):
    execution = run(project, shell("printf '::{'", "yes | tr -d '\\n'"), state="FAILED")
    assert "more than 16 MiB" in execution.run.error


@pytest.mark.parametrize(
    ("task", "code", "error"),
    [
        (shell("echo no disk >&2", "exit 3"), 3, "t1: it exited with code 3: no disk"),
        (shell("false", "true"), 1, "t1: it exited with code 1"),
        (shell("kill -9 $$"), 137, "t1: it was ended by SIGKILL"),
        (python("{}['a']"), 1, "| {}['a'] | KeyError: 'a'"),
        (python("import os; os.kill(os.getpid(), 9)"), 137, "ended by SIGKILL"),
    ],
)
def test_its_error_is_its_own(project, task, code, error):
    execution = run(project, task, state="FAILED")
    assert error in execution.run.error
    assert execution.outputs["t1"]["exitCode"] == code


def test_the_shell_and_its_strictness_can_be_chosen(project):
    execution = run(
        project,
        shell("false", "echo $A", beforeCommands=["A=1"], failFast=False),
        {"type": "shellScript", "script": "a=(x y); echo ${a[1]}", "interpreter": ["bash", "-c"]},
        shell("print(3)", interpreter=["python", "-c"]),
        shell("echo 4 >&2", warningOnStdErr=True),
        state="WARNING",
    )
    assert execution.log[:4] == ["1", "y", "3", "4"]


# Values and secrets


def test_values_stay_values(project):
    files = {
        "a.py": "print('{{ inputs.text }}')",
        "a.sh": "#!/bin/sh\nprintf '%s\\n' \"{{ inputs.text }}\"",
        "a.txt": "{{ inputs.text }}\n",
    }
    execution = run(
        project,
        shell(
            "printf '%s\\n' {{ inputs.text }} '{{ inputs.text }}' \"$TEXT\"",
            "python a.py; sh a.sh; cat {{ workingDir }}/a.txt; test ! -e x",
            env={"TEXT": "{{ inputs.text }}"},
            inputFiles=files,
        ),
        python('print("{{ inputs.text }}"); print({{ inputs.text }})'),
        text=AWKWARD,
    )
    assert execution.log == [AWKWARD] * 8


@pytest.mark.parametrize(
    ("task", "error"),
    [
        (shell("{{ inputs.text }}"), "would be a command"),
        (shell("print('{{ inputs.text }}')", interpreter=["python", "-c"]), "only be passed to"),
        (shell("true", inputFiles={"{{ inputs.text }}": "a"}), "cannot be part of a file name"),
        (shell("true", outputFiles=["{{ inputs.text }}"]), "cannot be part of a file name"),
        (shell("true", inputFiles="{{ {(inputs.text): 'a'} }}"), "not the name of a file inside"),
    ],
)
def test_a_value_cannot_be_a_command_or_lead_out_of_the_folder(project, task, error):
    assert error in run(project, task, text="../a", state="FAILED").run.error


def test_whole_fields_can_be_expressions(project):
    fields = {key: f"{{{{ vars.{key} }}}}" for key in ("commands", "env", "outputFiles")}
    variables = {"commands": ["echo $A > a", "echo b > b"], "env": {"A": 1}, "outputFiles": ["?"]}
    second = shell("cat a b", inputFiles="{{ outputs.t1.outputFiles }}")
    assert run(project, shell() | fields, second, variables=variables).log == ["1", "b"]


def test_secrets_are_neither_inherited_nor_logged(project, monkeypatch):
    monkeypatch.setenv("SIGNING_KEY", "first line of key\nsecond line of key")
    task = shell('echo "[$SIGNING_KEY]"', "echo \"{{ secret('SIGNING_KEY') }}\" >&2", "false")
    execution = run(project, task, state="FAILED")
    assert "[]" in execution.log
    assert execution.run.error == "t1: it exited with code 1: *** | ***"


# Files


def test_a_stored_file_becomes_a_copy_that_a_script_may_change(project):
    uri = "{{ outputs.t1.outputFiles.a }}"
    execution = run(
        project,
        shell("echo one > {{ outputFiles.a }}", "echo 2 > {{ outputDir }}/b", outputFiles=["a"]),
        shell(f"cat {uri} in/a", f"echo changed > {uri}", inputFiles={"in/a": uri}),
        python("print(open({{ outputs.t1.outputFiles }}['a']).read().strip())"),
    )
    assert execution.log == ["one"] * 3
    assert kept(execution) == {"a": "one\n", "b": "2\n"}


def test_nothing_outside_the_folder_is_kept(project):
    outside = project.write("private/key", "private")
    task = shell(
        'echo a > a; ln -s a b; ln -s "$KEY" c; ln -s "${KEY%/*}" d; mkfifo e',
        env={"KEY": str(outside)},
        outputFiles=["**", "d/key"],
    )
    execution = run(project, task, state="WARNING")
    assert kept(execution) == {"a": "a\n", "b": "a\n"}
    assert execution.log[0] == "outputFiles: no file matches 'd/key'"


def test_nothing_is_written_through_a_link(project):
    outside = project.write("private/key", "private")
    links = shell('ln -s "$KEY" a; ln -s "${KEY%/*}" d', env={"KEY": str(outside)})
    writes = [shell("true", inputFiles={name: "changed"}) for name in ("a", "d/key")]
    assert "c3: inputFiles" in run(project, directory(links, *writes), state="FAILED").run.error
    assert outside.read_text() == "private"


def test_a_value_in_a_pattern_matches_only_itself(project):
    task = shell("touch a b '{a,b}*'", outputFiles=["{{ inputs.text }}"])
    assert [*kept(run(project, task, text="{a,b}*"))] == ["{a,b}*"]


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("*.csv", "a.csv"),
        ("**/*.csv", "a.csv d/c.csv d/e/f.csv"),
        ("./d/**", "d/c.csv d/e/f.csv"),
        ("?.{csv,json}", "a.csv b.json"),
        ("[!a].*", "b.json"),
        ("[a-b].*", "a.csv b.json"),
        (r"regex:.*/\w\.csv", "d/c.csv d/e/f.csv"),
    ],
)
def test_patterns(pattern, matches):
    names = ["a.csv", "b.json", "d/c.csv", "d/e/f.csv"]
    assert [*filter(globs.compiled(pattern).fullmatch, names)] == matches.split()


def test_the_projects_files_are_copied_and_can_be_imported(project):
    for name in "lib/tool.py", "lib/old.py", "notes.txt":
        project.write(f"files/{name}", "answer = 42")
    script = (
        "import glob, lib.tool; print(lib.tool.answer, glob.glob('lib/*.py'), glob.glob('*.txt'))"
    )
    chosen = {"include": ["*.py"], "exclude": ["old.py"]}
    task = python(script, namespaceFiles=chosen, inputFiles={"n.txt": "nsfile:///notes.txt"})
    assert run(project, task).log == ["42 ['lib/tool.py'] ['n.txt']"]


# Checking


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("taskRunner: {type: io.kestra.plugin.scripts.runner.docker.Docker, cpu: 1}", "Docker'"),
        ("runner: DOCKER", "no runner 'DOCKER'"),
        ("containerImage: python:3", "'containerImage' needs a container"),
        ("docker: {image: python}", "'docker' needs a container"),
        ("pythonVersion: 2.7", "Headrace's own Python"),
        ("targetOS: WINDOWS", "targetOS"),
        ("outputFiles: [../a]", "not inside the working directory"),
        ("outputFiles: ['{a']", "not a valid pattern"),
        ("inputFiles: {/a: b}", "not inside the working directory"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_line(project, keys, error):
    task = f"  - id: a\n    type: pythonScript\n    {keys}\n    script: pass\n"
    project.write("flows/flow.yaml", f"id: flow\ntasks:\n{task}")
    with pytest.raises(Invalid, match=rf"flow.yaml:5.*{error}"):
        LoadedProject(project.root).find_graph("flow")


def test_check_says_where_scripts_run(project):
    project.tasks(
        shell("true"),
        shell("true", taskRunner=PROCESS, containerImage="ubuntu"),
        shell("true", runner="PROCESS"),
    )
    said = project.cli("check").stdout
    assert "t1: it names no runner, and runs as a local process" in said
    assert "t2: it runs as a local process, so its image is not used" in said
    assert "t3" not in said


# Python packages


def test_dependencies_are_installed_once_and_pip_changes_only_its_own_task(project, offline):
    show = "import greeting, importlib.util as u; print('is', greeting.version, u.find_spec('jq'))"
    task = python(show, dependencies=["greeting==1.0"], env=offline)
    execution = run(
        project,
        {"type": "parallel", "tasks": [task | {"id": "a"}, task | {"id": "b"}]},
        task | {"beforeCommands": ["pip install -q greeting==2.0"]},
        task,
    )
    shown = [line for line in execution.log if line.startswith("is ")]
    assert shown == [f"is {major}.0 None" for major in (1, 1, 2, 1)]
    assert execution.log.count("Successfully installed greeting-1.0") == 1


def test_installing_removes_the_environments_that_were_long_unused(project, offline):
    cache = project.root / ".headrace/environments"
    for name, used in ("old", 0), ("recent", time.time()):
        project.write(f".headrace/environments/{name}.lock", "")
        os.utime(project.write(f".headrace/environments/{name}/ready", ""), (used, used))
    run(project, python("import greeting", dependencies=["greeting==1.0"], env=offline))
    assert ((cache / "old").exists(), (cache / "recent").exists()) == (False, True)


def test_pip_in_a_command_leaves_headraces_packages_alone(project, offline):
    execution = run(
        project,
        directory(
            shell("pip3 install -q greeting", env=offline),
            python("import greeting, pyarrow; print(greeting.version)"),
        ),
        python("import greeting"),
        state="FAILED",
    )
    assert "2.0" in execution.log
    assert "No module named 'greeting'" in execution.run.error
    assert importlib.util.find_spec("greeting") is None


def test_a_missing_dependency_is_named(project, offline):
    task = python("pass", dependencies=["absent"], env=offline, dependencyCacheEnabled=False)
    error = run(project, task, state="FAILED").run.error
    assert error.startswith("t1: dependencies: pip exited with code 1") and "absent" in error


# Ending


def test_a_time_out_ends_the_script_and_keeps_its_last_words(project):
    task = shell("trap 'echo stopping; exit' TERM", "echo $$", "sleep 300 & wait", timeout="3s")
    execution = run(project, task, state="FAILED")
    assert execution.log[1:] == ["stopping", "it timed out after 3 s"]
    assert not psutil.pid_exists(int(execution.log[0])) and not areas(project)


def start_with_daemon(project, *tasks):
    project.tasks(*tasks, triggers=[PUBLIC_HOOK])
    service = project.serve()
    service.post({})
    return service, psutil.Process(int(eventually(lambda: latest(project).log)[0]))


def test_a_kill_ends_a_daemon(project):
    task = shell("(setsid sleep 300 & echo $!)", "sleep 300")
    _, daemon = start_with_daemon(project, task)
    project.cli("executions", "kill", latest(project).run.id)
    eventually(lambda: latest(project).state == "KILLED")
    assert not daemon.is_running()


def test_a_crash_ends_the_processes_and_keeps_the_log_and_the_folder(project):
    hang = "trap '' TERM; (setsid sleep 300 & echo $!); sleep 300"
    retry = {"type": "constant", "interval": "10ms", "maxAttempt": 2}
    second = shell(f"[ -e tried ] || {{ touch tried; {hang}; }}", "echo 2 >> a", retry=retry)
    group = directory(shell("echo 1 >> a"), second, inputFiles={"a": "0\n"}, outputFiles=["a"])
    service, daemon = start_with_daemon(project, group)
    service.kill()
    eventually(lambda: not daemon.is_running())
    project.serve()
    eventually(lambda: latest(project).state == "SUCCESS")
    assert latest(project).log[0] == str(daemon.pid)
    assert kept(latest(project)) == {"a": "0\n1\n2\n"}
    assert not areas(project)


# The shared folder


def test_the_folder_outlasts_a_pause_a_failure_and_a_restart(project):
    once = shell("[ -e tried ] || { touch tried; false; }", "echo 2 >> a")
    group = directory(shell("echo 1 >> a"), {"type": "pause"}, once, outputFiles=["a"])
    project.tasks(group, triggers=[PUBLIC_HOOK])
    service = project.serve()
    service.post({})
    eventually(lambda: latest(project).state == "PAUSED")
    service.stop()
    project.serve()
    for command, state in ("resume", "FAILED"), ("restart", "SUCCESS"):
        project.cli("executions", command, latest(project).run.id)
        eventually(lambda state=state: latest(project).state == state)
    assert kept(latest(project)) == {"a": "1\n2\n"}
    assert not areas(project)


def test_each_turn_of_a_loop_has_its_own_folder(project):
    group = directory(shell("touch {{ taskrun.value }}"), shell("ls"), id="folder")
    loop = {"type": "forEach", "values": ["a", "b"], "concurrencyLimit": 2, "tasks": [group]}
    assert sorted(run(project, loop).log) == ["a", "b"]


def test_a_cache_is_refused(project):
    project.tasks(directory(shell("true"), cache={"patterns": ["a"]}))
    with pytest.raises(Invalid, match="has no 'cache'"):
        LoadedProject(project.root).find_graph("flow")


def test_the_documented_flows_run(project, offline, monkeypatch):
    for name, value in offline.items():
        monkeypatch.setenv(name, value)
    page = (Path(__file__).parent.parent / "docs/scripts.md").read_text()
    last_lines = {}
    for flow, name in re.findall(r"(?s)```yaml\n(id: (\S+).*?)```", page):
        project.write(f"flows/{name}.yaml", flow)
        last_lines[name] = project.execute(name).log[-1]
    assert last_lines == {
        "count-names": "2 names, the last O'Brien; $(touch x) --",
        "greet": "Hello",
        "sort-lines": "apple",
    }

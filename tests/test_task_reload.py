"""Flows of tasks in the service, while their files and the settings change."""

from harness import PUBLIC_HOOK, eventually
from serving import LOG, events, seconds, serving

TICK = {"type": "schedule", "cron": "* * * * * *", "withSeconds": True}
WAIT = {"type": "pause"}


def say(text):
    return {"type": "log", "message": text}


def test_a_run_keeps_its_revision_through_an_edit_a_settings_change_and_deletion(project):
    path = project.tasks(WAIT, say("old"), triggers=[TICK])
    with serving(project) as service:
        (run,) = eventually(lambda: project.runs("flow", "PAUSED"))
        project.tasks(say("new"), triggers=[TICK])
        service.reload()
        project.write("headrace.yaml", "workers: 3")
        service.reload()
        path.unlink()
        service.reload()
        assert project.cli("executions", "resume", run.id).returncode == 0
    assert "old" in project.execution(run.id).log
    assert len(project.runs()) == 1


def test_reloads_neither_lose_nor_repeat_an_instant(project):
    project.tasks(LOG, triggers=[TICK | {"catchUp": "all"}])
    with serving(project) as service:
        while len(project.runs()) < 3:
            project.tasks(LOG, triggers=[TICK | {"catchUp": "all"}])
            service.reload()
            service.wait_until_reading()
    instants = [seconds(each["date"]) for each in events(project)]
    assert instants == [instants[0] + n for n in range(len(instants))]


def test_readiness_and_metrics_follow_the_flow_through_disabling(project):
    project.tasks(WAIT, triggers=[PUBLIC_HOOK])
    service = project.serve()
    assert service.post({}).status < 300
    eventually(lambda: service.metric("headrace_runs_active", flow="flow") == 1)
    assert service.request("/readyz").json == {"status": "ready", "degraded": {}}
    project.tasks(WAIT, triggers=[PUBLIC_HOOK], disabled=True)
    eventually(lambda: 'flow_up{flow="flow"}' not in service.request("/metrics").text)
    assert service.post({}).status >= 400
    project.tasks(WAIT, triggers=[PUBLIC_HOOK])
    eventually(lambda: service.post({}).status < 300)
    eventually(lambda: service.metric("headrace_runs_active", flow="flow") == 2, 10)
    assert service.metric("headrace_flow_up", flow="flow") == 1
    project.tasks({"type": "nothing"}, triggers=[PUBLIC_HOOK])
    eventually(lambda: "flows/flow.json" in service.request("/readyz").json["degraded"])
    assert service.post({}).status < 300

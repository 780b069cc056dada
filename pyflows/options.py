"""The options of `@flow` and `@task`, as keys of a flow document."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from ..config.errors import Invalid

IN_AIRFLOW = {
    "dag_id": "use id",
    "task_id": "use id",
    "schedule_interval": "use schedule",
    "execution_timeout": "use timeout",
    "max_active_tis_per_dag": "use map_limit",
    "default_args": "give retries and retry_delay to @flow",
    "params": "give the flow function parameters",
    "multiple_outputs": "result['key'] works without it",
}
CATCH_UP = {False: "none", True: "all", "last": "last"}


def task_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    for name in options.keys() & IN_AIRFLOW.keys() - {"params"}:  # HTTP tasks have that key
        raise Invalid(f"there is no option {name}; {IN_AIRFLOW[name]}")
    if type(retries := options.get("retries", 0)) is not int or retries < 0:
        raise Invalid("retries: expected a whole number, 0 or more")
    return camel_keys(options)


def camel_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    return {_camel(name): value for name, value in options.items() if value is not None}


def flow_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    if "params" in options:
        raise Invalid(f"there is no option params; {IN_AIRFLOW['params']}")
    keys = task_keys(options)
    for key in keys.keys() & {"tasks", "pipeline", "inputs"}:
        raise Invalid(f"there is no option {key}; the flow function says what they are")
    if schedule := _schedule(keys):
        keys["triggers"] = [schedule, *keys.get("triggers", ())]
    if isinstance(tags := keys.pop("tags", ()), str):
        raise Invalid(f"tags: expected a list, such as [{tags!r}]")
    if tags:
        keys["labels"] = dict.fromkeys(sorted(tags), "true") | keys.get("labels", {})
    if "maxActiveRuns" in keys:
        keys["concurrency"] = {"limit": keys.pop("maxActiveRuns")}
    return keys


def with_retry(keys: Mapping[str, Any], of_flow: Mapping[str, Any]) -> dict[str, Any]:
    """`retries` and `retryDelay` as a `retry`. One that is not given is the flow's."""
    rest = {key: value for key, value in keys.items() if key not in ("retries", "retryDelay")}
    if len(rest) == len(keys):
        return rest
    if "retry" in rest:
        raise Invalid("give either retry, or retries and retry_delay")
    both = {**of_flow, **keys}
    wait = {"interval": both["retryDelay"]} if "retryDelay" in both else {}
    return rest | {"retry": {"maxAttempts": both.get("retries", 0) + 1, **wait}}


def _schedule(keys: dict[str, Any]) -> dict[str, Any] | None:
    cron, start = keys.pop("schedule", None), keys.pop("startDate", None)
    zone, catch_up = keys.pop("timezone", None), keys.pop("catchup", False)
    if cron is None:
        # Airflow's users give a start date to every flow, so that alone is no mistake.
        if zone or catch_up or (start and "triggers" in keys):
            raise Invalid("timezone, start_date and catchup go with schedule")
        return None
    if not isinstance(cron, str):
        raise Invalid("schedule: expected a cron line, such as '*/5 * * * *' or '@daily'")
    if catch_up not in CATCH_UP:
        raise Invalid("catchup: expected True, False or 'last'")
    zone = zone or getattr(getattr(start, "tzinfo", None), "key", None)
    return {
        "id": "schedule",
        "type": "schedule",
        "cron": cron,
        "catchUp": CATCH_UP[catch_up],
        **({"timezone": str(zone)} if zone else {}),
        **({"start": start.isoformat() if isinstance(start, date) else start} if start else {}),
    }


def _camel(name: str) -> str:
    """A last underscore lets a keyword be a key: `from_`."""
    return re.sub(r"_(.|$)", lambda found: found[1].upper(), name)

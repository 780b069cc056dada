"""A flow's triggers, and how to call its webhooks."""

import time
from datetime import datetime
from sqlite3 import Connection
from typing import Self

from ....config import kestra
from ....config.secrets import presentable
from ....engine.contracts import Trigger
from ....engine.status import Status
from ....state import alerts
from ....triggers.schedule.timed import Timed
from ....triggers.webhook import WebhookTrigger
from ...project import Loaded
from ...topology import detail_of
from .. import PREFIX
from ..operation import Reply, moment
from .schedules import ScheduleInfo, describe


class WebhookSignature(Reply):
    scheme: str
    header: str
    algorithm: str


class WebhookInfo(Reply):
    """Its keys and secrets are never given."""

    path: str
    """For POST."""
    kestra_path: str | None
    """Kestra's form, with `{key}` in place of the key."""
    public: bool
    takes_key: bool
    """As a bearer token."""
    signature: WebhookSignature | None

    @classmethod
    def of(cls, plan: Loaded, trigger: WebhookTrigger) -> Self:
        flow, signed = plan.flow, trigger.signature
        kestra_path = f"{PREFIX}/executions/webhook/{flow.namespace}/{flow.id}/{{key}}"
        return cls(
            path=f"/hooks/{flow.name}",
            kestra_path=kestra_path if flow.tasks and flow.namespace and trigger.key else None,
            public=trigger.public,
            takes_key=bool(trigger.key),
            signature=WebhookSignature(
                scheme=signed.scheme, header=signed.header_name, algorithm=signed.algorithm
            )
            if signed
            else None,
        )


class TriggerInfo(Reply):
    id: str
    type: str
    detail: str
    """Its topic, path or the like, as written."""
    disabled: bool
    caveat: str | None
    """A limit of the guarantee."""
    problem: str | None
    lag: int | None
    last_event: datetime | None
    schedule: ScheduleInfo | None
    webhook: WebhookInfo | None


def describe_triggers(
    database: Connection, plan: Loaded, status: Status | None
) -> list[TriggerInfo]:
    triggers = (each for each in plan.flow.triggers if isinstance(each, Trigger))
    return [_describe(database, plan, each, status) for each in triggers]


def _describe(
    database: Connection, plan: Loaded, trigger: Trigger, status: Status | None
) -> TriggerInfo:
    name, is_enabled = trigger.name, not trigger.disabled
    last = alerts.last_event(database, plan.flow.name, name, time.time())
    caveat = None if isinstance(trigger, Timed) else trigger.caveat
    return TriggerInfo(
        id=name,
        type=kestra.our_name("trigger", trigger.type),
        detail=detail_of(trigger),
        disabled=trigger.disabled,
        caveat=caveat and presentable(caveat),
        problem=status.problems.get(name) if status else None,
        lag=status.lags.get(name) if status else None,
        last_event=moment(last) if last else None,
        schedule=describe(database, plan, trigger)
        if is_enabled and isinstance(trigger, Timed)
        else None,
        webhook=WebhookInfo.of(plan, trigger)
        if is_enabled and isinstance(trigger, WebhookTrigger)
        else None,
    )

"""The webhooks of a flow of tasks. Each request is stored as a run, and needs no inbox."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import web

from ...config.errors import HeadraceError
from ...config.expressions import ExpressionError, to_json
from ...config.secrets import redact
from ...engine.contracts import Context, Occasion
from ...engine.runs.starter import Starter
from ...engine.runs.variables import iso
from ...engine.threads import in_thread
from ...state import runs
from ...state.inbox import Idempotency
from ...state.records import PASSED, Run, State
from ...state.runs import NewRun, Receipt
from . import WebhookTrigger
from .body import FORM_TYPE, Refused, as_sent, form_as_json, media_type_of
from .event import variables_of
from .gate import INLINE_BYTES, RETRY, Gate
from .identity import Identity, conflict

WAIT_SECONDS = 300


class Starts(Gate):
    def __init__(self, starter: Starter, context: Context) -> None:
        triggers = [each for each in starter.graph.triggers if isinstance(each, WebhookTrigger)]
        super().__init__(triggers, context)
        self._starter, self._executor, self._flow = starter, starter.executor, context.flow
        self._identities = {each.name: Identity(each, each.name) for each in triggers}

    async def take(
        self, trigger: WebhookTrigger, request: web.BaseRequest, body: bytes
    ) -> web.Response:
        if self._starter.blocks or len(body) > INLINE_BYTES:
            made = await in_thread(self._make_run, trigger, request, body)
        else:
            made = self._make_run(trigger, request, body)
        if made is None:
            return web.Response(status=204)
        run, new = made
        receipt = await self._store(new)
        if trigger.wait or receipt.outcome == "duplicate":
            return await self._report(trigger, receipt)
        return _answer(trigger, 200, self._execution(trigger, run))

    def _make_run(
        self, trigger: WebhookTrigger, request: web.BaseRequest, body: bytes
    ) -> tuple[Run, NewRun] | None:
        variables = variables_of(trigger, request, body)
        if not (run := self._starter.run_for(trigger, Occasion(variables))):
            return None
        if run.refusal:
            raise Refused(422, run.refusal)
        try:
            return run, NewRun.of(run, self._key(trigger, request, body, variables["body"]))
        except ExpressionError as error:
            raise Refused(400, str(error)) from None

    def _key(
        self, trigger: WebhookTrigger, request: web.BaseRequest, body: bytes, parsed: Any
    ) -> Idempotency | None:
        identity, fields = self._identities[trigger.name], None
        if identity.field and isinstance(parsed, dict):
            fields = to_json(parsed)
        elif identity.field and media_type_of(request.headers) == FORM_TYPE:
            with suppress(Refused):  # it is also what clients call any text
                fields = form_as_json(body)
        content = b"%s\n%s" % (as_sent(request.rel_url.raw_query_string), body)
        return identity.of(request, content, fields)

    async def _store(self, run: NewRun) -> Receipt:
        try:
            if not await self._starter.has_room():
                raise Refused(429, "too many runs of the flow are queued; try again", RETRY)
            receipt = await self._executor.journal.create(self._starter.count(run))
        except HeadraceError as error:
            raise self.not_stored(error) from None
        if receipt.outcome == "conflict":
            raise conflict()
        self._executor.take(self._flow.name)
        return receipt

    async def _report(self, trigger: WebhookTrigger, receipt: Receipt) -> web.Response:
        """The run is stored, so no trouble from here on may make the sender repeat it."""
        run = None
        if trigger.wait:
            with suppress(TimeoutError, HeadraceError):
                async with asyncio.timeout(WAIT_SECONDS):
                    run = await self._executor.ended(receipt.id)
        with suppress(HeadraceError):
            run = run or await self._executor.store.read(lambda db: runs.find(db, receipt.id))
        ended = run is not None and run.ended is not None
        status = 202 if trigger.wait and not ended else 200
        if run and trigger.wait and ended and run.state not in PASSED:
            status = 500
        if run and trigger.return_outputs and status == 200:
            return _answer(trigger, status, run.outputs)
        execution: dict[str, Any] = self._execution(trigger, run) if run else {"id": receipt.id}
        if receipt.outcome == "duplicate":
            execution["duplicate"] = True
        return _answer(trigger, status, execution)

    def _execution(self, trigger: WebhookTrigger, run: Run) -> dict[str, Any]:
        """In Kestra's shape, where a run begins as CREATED."""
        history = [("CREATED", run.created), *run.history]
        state = {
            "current": "CREATED" if run.state is State.QUEUED else run.state,
            "histories": [{"state": each, "date": iso(time)} for each, time in history],
            "startDate": iso(run.created),
        }
        return {
            "id": run.id,
            "namespace": self._flow.namespace,
            "flowId": self._flow.id,
            "flowRevision": run.revision,
            "trigger": {"id": trigger.name, "type": trigger.type},
            "labels": [{"key": key, "value": redact(text)} for key, text in run.labels.items()],
            "state": state | ({"endDate": iso(run.ended)} if run.ended else {}),
            "outputs": run.outputs,
        }


def _answer(trigger: WebhookTrigger, status: int, content: Any) -> web.Response:
    return web.Response(
        status=status,
        body=to_json(content),
        content_type=trigger.response_content_type,
        charset="utf-8",
    )

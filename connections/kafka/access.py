"""Why a cluster cannot be used: the step that failed, and the cause."""

from typing import Literal

from ...config.errors import Outage

Step = Literal["name look-up", "TCP", "TLS", "login", "permission"]


class NoAccess(Outage):
    def __init__(self, where: object, step: Step, cause: str) -> None:
        super().__init__(f"Kafka at {where}: {step} failed: {cause}")
        self.step, self.cause = step, cause

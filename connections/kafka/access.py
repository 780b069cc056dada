"""Why a cluster cannot be used: the step that failed, and the cause."""

from typing import Literal

from ...config.errors import Outage
from ...config.secrets import redact

Step = Literal["name look-up", "TCP", "TLS", "login", "permission"]


class NoAccess(Outage):
    def __init__(self, where: object, step: Step, cause: str) -> None:
        self.step, self.cause = step, redact(cause)
        super().__init__(f"Kafka at {where}: {step} failed: {self.cause}")


class LoginFailure(Exception):
    """Its message is the cause alone."""

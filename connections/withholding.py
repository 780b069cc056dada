"""Keeping the values of records out of a database's errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..config.errors import Outage


class StatementRefused(Outage, ABC):
    """The database refused a statement. Unless the caller knows better, that is an outage."""

    quotes_no_value: bool
    """Its message is known to hold nothing of a record."""

    @abstractmethod
    def saying(self, reason: str) -> "StatementRefused":
        """The same error, with none of the server's words."""


@contextmanager
def withholding_values(log: Callable[[str], None]) -> Iterator[None]:
    """For statements made from records: an outage is shown without a login, and the server's
    message may quote them. It goes to the log instead."""
    try:
        yield
    except StatementRefused as error:
        if error.quotes_no_value:
            raise
        log(str(error))
        raise error.saying("a statement failed; see the log") from None

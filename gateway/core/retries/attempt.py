"""One request's hold on a run, from the opening of its journal to the delivery of its answer."""

import contextlib
from collections.abc import Iterator
from typing import Self

from gateway.core.errors import HUNG_UP, ClientGone, GatewayError
from gateway.core.journal.entries import RunEnded
from gateway.core.journal.journal import Journal
from gateway.core.journal.journals import Journals


class Attempt:
    """Use it in a `with`. Unless `delivered` is called within, a retry may resume the run."""

    def __init__(self, journal: Journal, journals: Journals) -> None:
        self.id = journal.record.id  # an earlier request's, if this one repeats it
        self._journal = journal
        self._journals = journals
        self._is_delivered = False

    def delivered(self) -> None:
        """The client has the whole answer, so an identical request is a new run and not a retry."""
        self._is_delivered = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self._journal.is_owner:
            return
        if self._is_delivered and (answer := self._journal.record.answer):
            self._journals.end(self._journal, RunEnded(answer.status, delivered=True))
        else:
            self._journals.end(self._journal, ending_in(error))


def ending_in(error: BaseException | None) -> RunEnded:
    """How a run ends whose answer was not delivered. The status is the one that its client gets."""
    if isinstance(error, GatewayError):
        return RunEnded(error.status, error=error.message)
    is_a_bug = isinstance(error, Exception) and not isinstance(error, ClientGone | ConnectionError)
    return RunEnded(500 if is_a_bug else HUNG_UP)


@contextlib.contextmanager
def ending_on_failure(journal: Journal, journals: Journals) -> Iterator[None]:
    """For the steps between opening a journal and handing it to an Attempt. If they fail, the run ends.

    A new run that is refused before anyone can have seen it is not stored. Its route decides whether to
    record the refusal, so that a flood of them can't fill the store.
    """
    try:
        yield
    except BaseException as error:
        if isinstance(error, GatewayError) and not journal.may_be_awaited:
            journals.disconnect(journal)
        elif journal.is_owner:
            journals.end(journal, ending_in(error))
        raise

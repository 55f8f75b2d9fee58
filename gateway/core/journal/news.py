"""What others are told of a run, once the entry that says it is stored.

Each entry is stored by one process, which alone passes on its news. So sums that are made from news agree
with the audit trail, whichever process wrote it and however late.
"""

from enum import Enum, auto
from typing import NamedTuple

from gateway.core.journal.call import Call


class Happened(Enum):
    RUN_OPENED = auto()
    REQUEST_FAILED = auto()
    FAILURE_RETRIED = auto()  # a retry has taken over a run that had failed
    CALL_ENDED = auto()
    LOST_RESULT_CAME = auto()  # a call that had ended as `outcome_unknown` was `ok` after all
    APPROVAL_ASKED = auto()  # of an operator
    APPROVAL_ENDED = auto()


class News(NamedTuple):
    what: Happened
    call: Call | None = None

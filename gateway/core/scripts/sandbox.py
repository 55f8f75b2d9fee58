"""The port to a sandbox: somewhere to run a script that can ask for calls, and do nothing else."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from msgspec import Struct

from gateway.core.errors import Outcome
from gateway.core.jsontext import Json


class Program(Struct, frozen=True):
    code: str
    functions: Sequence[str]  # the names of the tools that it may use
    stubs: str  # the same as Python's type checker must see them
    began: float  # its clock stands still at this time
    seed: str  # of its random numbers
    is_checked: bool  # it has passed the type check before


class Wanted(NamedTuple):
    """A call that the script has made. They are numbered from 0, in the order in which they come."""

    function: str
    arguments: Json  # of JSON's own types


class Given(NamedTuple):
    """What a call returns to the script, or raises in it."""

    text: str
    may_be_json: bool = False
    is_error: bool = False


class Completed(NamedTuple):
    printed: str
    value: str | None  # of the last expression


class ScriptFailed(Exception):
    """The script has ended, and the message says where and why."""

    def __init__(self, outcome: Outcome, message: str, printed: str = "") -> None:
        super().__init__(message)
        self.outcome = outcome
        self.printed = printed


class Execution(Protocol):
    """One run of a script, from its first line."""

    async def advance(self, results: Mapping[int, Given], *, is_replay: bool) -> list[Wanted] | Completed:
        """Give it these calls' results, and run it until it must wait. Gives the calls that it made
        meanwhile.

        In a replay it doesn't sleep. Raises ScriptFailed.
        """


class Sandbox(Protocol):
    def run(self, program: Program) -> AbstractAsyncContextManager[Execution]:
        """Holds a worker for as long as the block lasts."""

"""One run of a script in a worker.

A tool's function is defined within the sandbox, and hands its result over as text. So JSON is parsed on the
script's own time and memory, and a large result never holds up the gateway's event loop.
"""

import asyncio
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

from orjson import Fragment
from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncFutureSnapshot,
    AsyncMontySession,
    AsyncNameLookupSnapshot,
    AsyncSnapshot,
    CollectString,
    ExternalSettledResult,
    MontyComplete,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    MontyTypingError,
)

from gateway.core.errors import Outcome, excerpt
from gateway.core.jsontext import may_not_fit_a_float, to_text, with_infinities_as_text
from gateway.core.scripts.sandbox import Completed, Given, Program, ScriptFailed, Wanted
from gateway.transports.sandbox.type_check import sure_mistakes

_PRELUDE = """
import decimal as _decimal
import json as _json

def _exact(text):
    number = float(text)
    is_the_same = _decimal.Decimal(repr(number)) == _decimal.Decimal(text)
    return number if is_the_same else _decimal.Decimal(text)

async def _use(name, arguments):
    text, may_be_json, has_long_numbers = await _call(name, arguments)
    try:
        if may_be_json:
            return _json.loads(text, parse_float=_exact) if has_long_numbers else _json.loads(text)
    except ValueError:
        pass
    return text

async def read_result(id):
    return await _use("read_result", {"id": id})

async def save_file(name, text):
    return await _use("save_file", {"name": name, "text": text})
"""
_FUNCTION = 'async def {0}(**arguments):\n    return await _use("{0}", arguments)\n'
_PRELUDES_FILE = "<python-input-0>"
_SLEEPS = ("time.sleep", "asyncio.sleep")


class MontyExecution:
    def __init__(self, session: AsyncMontySession, program: Program) -> None:
        self._session = session
        self._program = program
        self._printed = CollectString()
        self._waiting: AsyncFutureSnapshot | None = None
        self._call_ids: list[int] = []  # Monty's, by each call's number
        self._sleeps: list[int] = []  # Monty's ids of those that have been slept, and not yet reported

    async def advance(self, results: Mapping[int, Given], *, is_replay: bool) -> list[Wanted] | Completed:
        try:
            if self._waiting is None:
                return await self._begin(is_replay=is_replay)
            awaited = set(self._waiting.pending_call_ids)
            settled = {self._call_ids[at]: _settled(given) for at, given in results.items()}
            settled = {call_id: result for call_id, result in settled.items() if call_id in awaited}
            return (
                await self._run_on(await self._waiting.resume(settled), is_replay=is_replay)
                if settled
                else []
            )
        except MontySyntaxError as error:
            raise ScriptFailed(Outcome.INVALID_ARGUMENTS, _where_and_why(error)) from None
        except MontyRuntimeError as error:
            raise ScriptFailed(
                Outcome.EXECUTION_FAILED, _where_and_why(error), self._printed.output
            ) from None
        except MontyError as error:
            raise ScriptFailed(Outcome.EXECUTION_FAILED, f"The script was ended: {error}") from None

    async def _begin(self, *, is_replay: bool) -> list[Wanted] | Completed:
        functions = "".join(map(_FUNCTION.format, self._program.functions))
        await self._session.feed_run(_PRELUDE + functions, skip_type_check=True)
        start = partial(self._session.feed_start, self._program.code, print_callback=self._printed)
        try:
            return await self._run_on(await start(), is_replay=is_replay)
        except MontyTypingError as error:
            if mistakes := sure_mistakes(error.display(), self._program.functions):
                message = "\n".join(["The script was not run, since it fails the type check.", *mistakes])
                raise ScriptFailed(Outcome.INVALID_ARGUMENTS, message) from None
        return await self._run_on(await start(skip_type_check=True), is_replay=is_replay)

    async def _run_on(self, snapshot: AsyncSnapshot, *, is_replay: bool) -> list[Wanted] | Completed:
        wanted: list[Wanted] = []
        while not isinstance(snapshot, MontyComplete):
            if isinstance(snapshot, AsyncNameLookupSnapshot):
                snapshot = await snapshot.resume()  # the name is not defined
            elif isinstance(snapshot, AsyncFunctionSnapshot):
                snapshot = await self._answer(snapshot, wanted, is_replay=is_replay)
            elif slept := set(self._sleeps).intersection(snapshot.pending_call_ids):
                self._sleeps = [sleep for sleep in self._sleeps if sleep not in slept]
                snapshot = await snapshot.resume({sleep: {"return_value": None} for sleep in sorted(slept)})
            else:
                self._waiting = snapshot
                return wanted
        value = snapshot.output
        return Completed(self._printed.output, value if isinstance(value, str | None) else _as_text(value))

    async def _answer(
        self, asked: AsyncFunctionSnapshot, wanted: list[Wanted], *, is_replay: bool
    ) -> AsyncSnapshot:
        name, arguments = asked.function_name, asked.args
        if asked.is_os_function and name in _SLEEPS:
            await asyncio.sleep(0 if is_replay else arguments[0])
            if name == "time.sleep":
                return await asked.resume({"return_value": None})
            self._sleeps.append(asked.call_id)
        elif asked.is_os_function:
            return await asked.resume_not_handled()
        elif name == "_call" and [type(argument) for argument in arguments] == [str, dict]:
            try:
                wanted.append(Wanted(arguments[0], _as_json(arguments[1])))
            except RecursionError:
                return await asked.resume({"exc_type": "ValueError", "message": "it is nested too deeply"})
            self._call_ids.append(asked.call_id)
        else:
            return await asked.resume({"exc_type": "NameError", "message": f"name {name!r} is not defined"})
        return await asked.resume({"future": ...})


def _settled(given: Given) -> ExternalSettledResult:
    text = given.text.encode(errors="replace")  # Monty's strings can't hold half a surrogate pair
    if given.is_error:
        return {"exc_type": "RuntimeError", "message": text.decode()}
    return {
        "return_value": (text.decode(), given.may_be_json, given.may_be_json and may_not_fit_a_float(text))
    }


def _where_and_why(error: MontyRuntimeError | MontySyntaxError) -> str:
    frames = [frame for frame in error.traceback() if frame.filename != _PRELUDES_FILE]
    places = [f"line {frame.line}: {excerpt((frame.source_line or '').strip())}" for frame in frames[-3:]]
    return "\n".join(["The script failed.", *places, excerpt(error.display("type-msg"), 2000)])


def _as_text(value: Any) -> str:
    try:
        return to_text(_as_json(value))
    except RecursionError:
        return "(a value that is nested too deeply to be shown)"


def _as_json(value: Any) -> Any:
    """A script's value in JSON's own types. A decimal keeps its digits, and an infinity becomes text."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return with_infinities_as_text(value)
        case Decimal() if value.is_finite():
            return Fragment(format(value, "f") if abs(value.adjusted()) < 100 else str(value))
        case dict():
            return {key if isinstance(key, str) else str(key): _as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_as_json(item) for item in value]
        case set() | frozenset():  # in an order that is the same in every process
            return sorted(map(_as_json, value), key=to_text)
        case date():
            return value.isoformat()
    return str(value)

"""A hidden round as the model is shown it again, whole or with less in it."""

import math
from collections.abc import Container, Mapping

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Outcome
from gateway.core.journal.call import NOT_RUN, Call
from gateway.core.journal.kept import result_id
from gateway.core.journal.record import Round
from gateway.core.messages.message import TOOL, Content, Image, Message, Text, ToolResult
from gateway.core.results.parts import BlobPart, Result, StoredPart
from gateway.core.schemas.arguments import replayable

FORGOTTEN = "[This older result was left out to save room. read_result has it as {}.]"
SHORTENED = "\n[truncated to fit the model's context; read_result has all of it as {}]"

_CHARS_AN_IMAGE = 6000  # about what its tokens would be as text
_SHORT_ARGUMENTS = 200  # these stay when their result is forgotten: they say what was done


class Trimming(Struct, frozen=True):
    forgotten: Container[str] = ()  # the refs of calls whose results are left out
    longest: float = math.inf  # a longer result is cut, and loses its images


def replay(
    reply: Round, trimming: Trimming, client_results: Mapping[str, Message] | None = None
) -> list[Message]:
    """A round's reply and its results. With no `client_results`, the client's own calls are left out."""
    calls, results = [], []
    for asked in reply.message.calls:
        call = reply.calls.get(asked.id)
        was_valid = call is not None and call.report.arguments is not None
        arguments = replayable(asked.arguments, has_been_parsed=was_valid)
        if call is None:
            if client_results is None:
                continue
            results.append(client_results.get(asked.id) or _result_message(asked.id, NOT_RUN))
        elif call.ref in trimming.forgotten:
            arguments = "{}" if has_long_arguments(call) else arguments
            results.append(_forgotten(asked.id, call))
        else:
            results.append(_shortened(asked.id, call, trimming.longest))
        calls.append(replace(asked, arguments=arguments) if asked.kind == "function" else asked)
    for note in reply.notes:
        results[-1] = with_note(results[-1], note)
    return [reply.message.with_calls(calls), *results]


def with_note(message: Message, note: str) -> Message:
    """A tool's message with a note of the gateway's after its result."""
    assert message.result is not None
    return Message(TOOL, [message.result.with_note(note)])


def size_of(result: Result) -> int:
    return len(result.text) + len(result.images) * _CHARS_AN_IMAGE


def has_long_arguments(call: Call) -> bool:
    """Whether they are left out along with its result."""
    return len(replayable(call.written, has_been_parsed=call.report.arguments is not None)) > _SHORT_ARGUMENTS


def _forgotten(call_id: str, call: Call) -> Message:
    result, stand_in = call.result_for_the_model, FORGOTTEN.format(result_id(call.ref))
    if size_of(result) <= len(stand_in):
        return _result_message(call_id, result)
    return Message(TOOL, [ToolResult(call_id, stand_in)])


def _shortened(call_id: str, call: Call, longest: float) -> Message:
    result = call.result_for_the_model
    if longest == math.inf or size_of(result) <= longest:
        return _result_message(call_id, result)
    text = result.text[: int(longest)] + SHORTENED.format(result_id(call.ref))
    return Message(TOOL, [ToolResult(call_id, text, failed=result.outcome != Outcome.OK)])


def _result_message(call_id: str, result: Result) -> Message:
    failed = result.outcome != Outcome.OK
    parts = list(map(_as_content, result.parts)) if result.images else None
    return Message(TOOL, [ToolResult(call_id, result.text, parts, failed)])


def _as_content(part: StoredPart) -> Content:
    if isinstance(part, BlobPart) and part.image:
        return Image("", stand_in=part.text, stored_as=part.image)
    return Text(part.text)

"""A hidden round as the model is shown it again, whole or with less in it."""

import bisect
import itertools
import math
from collections.abc import Container, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Outcome
from gateway.core.journal.call import NOT_RUN, Call
from gateway.core.journal.record import Round
from gateway.core.messages.message import TOOL, Content, Image, Message, Text, ToolResult
from gateway.core.results.path import BlobPart, Result, StoredPart
from gateway.core.schemas.arguments import replayable

FORGOTTEN = "[This older result was left out to save room. Call the tool again if you need it.]"
SHORTENED = "\n[truncated to fit the model's context]"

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
            arguments = arguments if len(arguments) <= _SHORT_ARGUMENTS else "{}"
            results.append(_forgotten(asked.id, call.result_for_the_model))
        else:
            results.append(_result_message(asked.id, call.result_for_the_model, trimming.longest))
        calls.append(replace(asked, arguments=arguments) if asked.kind == "function" else asked)
    for note in reply.notes:
        results[-1] = with_note(results[-1], note)
    return [reply.message.with_calls(calls), *results]


def with_note(message: Message, note: str) -> Message:
    """A tool's message with a note of the gateway's after its result."""
    assert message.result is not None
    return Message(TOOL, [message.result.with_note(note)])


def too_old(calls: Sequence[Call], max_chars: int) -> set[str]:
    """The refs of the oldest calls, which must be forgotten for the rest to fit.

    A change to a prompt's beginning makes the provider's cache cold, so room is made half a limit at a time.
    """
    totals = list(
        itertools.accumulate(len(call.written) + size_of(call.result_for_the_model) for call in calls)
    )
    if not totals or (excess := totals[-1] - max_chars) <= 0:
        return set()
    step = max(max_chars // 2, 1)
    needed = bisect.bisect_left(totals, excess) + 1
    # A little past the step, so that the last turn before the next step needs no more.
    wanted = bisect.bisect_right(totals, math.ceil(excess / step) * step + step // 4)
    return {call.ref for call in calls[: max(needed, wanted)]}


def size_of(result: Result) -> int:
    return len(result.text) + len(result.images) * _CHARS_AN_IMAGE


def _forgotten(call_id: str, result: Result) -> Message:
    if size_of(result) <= len(FORGOTTEN):
        return _result_message(call_id, result)
    return Message(TOOL, [ToolResult(call_id, FORGOTTEN)])


def _result_message(call_id: str, result: Result, longest: float = math.inf) -> Message:
    failed = result.outcome != Outcome.OK
    if longest < math.inf and size_of(result) > longest:
        return Message(TOOL, [ToolResult(call_id, result.text[: int(longest)] + SHORTENED, failed=failed)])
    parts = list(map(_as_content, result.parts)) if result.images else None
    return Message(TOOL, [ToolResult(call_id, result.text, parts, failed)])


def _as_content(part: StoredPart) -> Content:
    if isinstance(part, BlobPart) and part.image:
        return Image("", stand_in=part.text, stored_as=part.image)
    return Text(part.text)

"""A hidden round as the model is shown it again, whole or with less in it."""

import bisect
import itertools
import math
from collections.abc import Container, Mapping, Sequence

from msgspec import Struct

from gateway.core.errors import Outcome
from gateway.core.journal.record import NOT_RUN, Call, Round
from gateway.core.jsontext import Json
from gateway.core.messages import arguments_of, as_streamed, text_of, tool_message, with_arguments, with_calls
from gateway.core.native import NATIVE, STORED_IMAGE, native_of
from gateway.core.tools.arguments import replayable
from gateway.core.tools.results import BlobPart, Result, StoredPart

FORGOTTEN = "[This older result was left out to save room. Call the tool again if you need it.]"
SHORTENED = "\n[truncated to fit the model's context]"

_CHARS_AN_IMAGE = 6000  # about what its tokens would be as text
_SHORT_ARGUMENTS = 200  # these stay when their result is forgotten: they say what was done


class Trimming(Struct, frozen=True):
    forgotten: Container[str] = ()  # the refs of calls whose results are left out
    longest: float = math.inf  # a longer result is cut, and loses its images


def replay(made: Round, trimming: Trimming, client_results: Mapping[str, Json] | None = None) -> list[Json]:
    """A round's reply and results. With no `client_results`, the client's calls are left out."""
    wires, results = [], []
    for wire in made.message["tool_calls"]:
        call = made.calls.get(call_id := wire["id"])
        was_valid = call is not None and call.findings.arguments is not None
        arguments = replayable(arguments_of(wire), has_been_parsed=was_valid)
        if call is None:
            if client_results is None:
                continue
            results.append(client_results.get(call_id) or _result_message(call_id, NOT_RUN))
        elif call.ref in trimming.forgotten:
            arguments = arguments if len(arguments) <= _SHORT_ARGUMENTS else "{}"
            is_short = size_of(call.result_for_the_model) <= len(FORGOTTEN)
            results.append(
                _result_message(call_id, call.result_for_the_model)
                if is_short
                else tool_message(call_id, FORGOTTEN)
            )
        else:
            results.append(_result_message(call_id, call.result_for_the_model, trimming.longest))
        wires.append(with_arguments(wire, arguments))
    for note in made.notes:
        results[-1] = with_note(results[-1], note)
    return [with_calls(made.message, wires), *results]


def with_note(result: Json, note: str) -> Json:
    noted = result | {"content": as_streamed(text_of(result["content"]), note)}
    if parts := native_of(result).get("content"):
        noted[NATIVE] = {"content": [*parts, {"type": "text", "text": note}]}
    return noted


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


def _result_message(call_id: str, result: Result, longest: float = math.inf) -> Json:
    message = tool_message(call_id, result.text)
    if is_cut := longest < math.inf and size_of(result) > longest:
        message["content"] = result.text[: int(longest)] + SHORTENED
    if result.outcome != Outcome.OK:
        message[NATIVE] = {"failed": True}
    elif result.images and not is_cut:
        message[NATIVE] = {"content": list(map(_content_part, result.parts))}
    return message


def _content_part(part: StoredPart) -> Json:
    if isinstance(part, BlobPart) and part.image:
        return {"type": STORED_IMAGE, "digest": part.image, "text": part.text}
    return {"type": "text", "text": part.text}

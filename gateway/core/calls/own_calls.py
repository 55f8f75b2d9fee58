"""Answers the calls of the gateway's own tools."""

import mimetypes
import secrets

from msgspec.structs import replace

from gateway.core.calls.context import CallContext
from gateway.core.calls.ending import Ending
from gateway.core.catalog.own_tools import FIND_TOOLS, SAVE_FILE
from gateway.core.errors import Outcome, ToolFailure, excerpt
from gateway.core.journal.call import Call, facts_from, run_of
from gateway.core.journal.entries import CallFinished
from gateway.core.journal.kept import call_ref_in
from gateway.core.journal.record import Record
from gateway.core.journal.store import StoreDown
from gateway.core.jsontext import Json, to_text
from gateway.core.memory.fingerprints import caller_digest
from gateway.core.policy.labels import Label
from gateway.core.policy.regexes import Regex
from gateway.core.results import excerpts
from gateway.core.results.parts import BlobPart, Result, TextPart, Whole
from gateway.core.tasks import off_the_loop
from gateway.core.tool_server import Data, Invocation, Part


async def answer(invocation: Invocation, ending: Ending) -> CallFinished:
    """Raises a ToolFailure."""
    arguments, call, context = invocation.arguments, ending.call, ending.context
    if invocation.tool == FIND_TOOLS.name:
        output = context.offer.find(arguments["query"], invocation.state)
        return await ending.of_whole(_saying(*map(_as_text, output.parts)), output.state)
    if invocation.tool == SAVE_FILE.name:
        content, token = call.attachment.encode(errors="replace"), secrets.token_hex(16)
        part = BlobPart(mimetypes.guess_type(arguments["name"])[0] or "text/plain", len(content), file=token)
        return await ending.of_whole(Whole(Result(Outcome.OK.value, [part]), {token: content}))
    try:
        source = await source_of(arguments["id"], ending.journal.record, context)
        # A script is given the text itself, which needs no second copy in the journal.
        text = f"The result of {source.name}." if call.parent else await _excerpt(source, arguments, context)
        entry = await ending.of_whole(_saying(text))
        entry.source = _origin_of(source, context)
        return entry
    except StoreDown:
        raise ToolFailure(
            Outcome.UNAVAILABLE, "The gateway's store is down, so it can't be read now."
        ) from None


def _origin_of(source: Call, context: CallContext) -> tuple[str, Label]:
    """The tool whose words a result may hold. A script's output may hold those of any tool that it called."""
    read = facts_from([source, *source.inner]).read
    if not read:
        name = source.report.tool or source.name
        read = {name: context.snapshot.toolbox.catalog.labels.get(name, Label.UNLABELLED)}
    return max(read.items(), key=lambda pair: list(Label).index(pair[1]))


async def source_of(given_id: str, record: Record, context: CallContext) -> Call:
    """The call whose result has this id. To anyone but its own key and user, it doesn't exist."""
    if (ref := call_ref_in(given_id)) is not None:
        at_hand = (
            run for run in context.history.through(record) if run.id == run_of(ref) and not run.outline
        )
        runs = [*at_hand] or [one.record for one in (await context.journals.load([run_of(ref)])).values()]
        for run in runs:
            as_its_agent = replace(context.request.caller, agent_id=run.opened.agent_id)
            if ref in run.calls and run.opened.caller == caller_digest(as_its_agent):
                return run.calls[ref].leader or run.calls[ref]
    raise ToolFailure(Outcome.EXECUTION_FAILED, f"There is no result with the id {excerpt(given_id)}.")


async def _excerpt(source: Call, arguments: Json, context: CallContext) -> str:
    kept, room = context.journals.kept, context.snapshot.limits.max_result_chars
    offset, result = int(arguments.get("offset") or 0), source.result_for_the_model
    size = result.kept.size if result.kept else len(result.text)
    if offset > size:
        raise ToolFailure(Outcome.INVALID_ARGUMENTS, f"`offset` is past the end, which is at {size}.")
    if not arguments.get("search"):
        return excerpts.page(
            await kept.text(source, offset, offset + excerpts.page_length(room)), offset, size
        )
    try:
        pattern = Regex("(?m)" + arguments["search"])
    except ValueError as error:
        raise ToolFailure(Outcome.INVALID_ARGUMENTS, f"`search` {error}.") from None
    text = await kept.text(source)
    return await off_the_loop(lambda: excerpts.matches(text, pattern, offset, room), size=size)


def _as_text(part: Part) -> str:
    return to_text(part.value) if isinstance(part, Data) else str(part)


def _saying(*texts: str) -> Whole:
    return Whole(Result(Outcome.OK.value, [TextPart(text) for text in texts]))

"""Gathers what the guard judges by: what a conversation has read, and what in it can vouch for a value.

It is lazy. A call with no address costs a glance at the labels, and results are read from the store only
while some value is still not vouched for.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from gateway.core.calls import own_calls
from gateway.core.calls.check import Checked
from gateway.core.calls.context import CallContext
from gateway.core.catalog.catalog import CatalogTool
from gateway.core.catalog.own_tools import OWN_NAMES
from gateway.core.digests import digest
from gateway.core.errors import Outcome, ToolFailure
from gateway.core.guard.addresses import Kind, Value
from gateway.core.guard.claims import Claims, SchemaFacts, claims_of, facts_of
from gateway.core.guard.verdict import Exposure, to_be_vouched_for, verdict
from gateway.core.guard.vouching import Source, Vouching, Words, is_known
from gateway.core.journal import marks
from gateway.core.journal.call import Call, facts_from, run_of
from gateway.core.journal.entries import GuardStop
from gateway.core.journal.facts import Certainty
from gateway.core.journal.record import Record
from gateway.core.memory import outlines, threads
from gateway.core.memory.history import History
from gateway.core.messages.message import SYSTEM_ROLES, USER, Message
from gateway.core.messages.own_words import own_words
from gateway.core.policy.labels import CLIENTS_TOOLS, Label, worst_of
from gateway.core.questions.replies import Verdict
from gateway.core.tasks import off_the_loop

_REMINDERS = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
_MOST_RUNS_OUT_OF_SIGHT = 200
_SMALL = 20_000  # characters. More is searched off the event loop.


class Watch:
    """The guard's view of a conversation at one moment."""

    def __init__(self, record: Record, context: CallContext, call: Call | None = None) -> None:
        """The moment is when `call` was made or, with none, the present."""
        self._context = context
        self._history = history = context.history
        self._settings = context.snapshot.guard
        self._call = call
        self._record = record
        earlier = (
            other for run in history.earlier_runs() if run is not record for other in run.calls.values()
        )
        self._calls = [other.leader or other for other in (*earlier, *_read_before(call, record))]
        self._facts = facts_from(self._calls) | record.inherited.facts
        if not any(
            turn.record is record for turn in history.turns
        ):  # if it is, they hold the call's own round
            self._facts |= history.facts
            if history.thread is not None:
                self._facts |= history.thread.facts

    async def exposure(self) -> Exposure:
        history, thread, facts = self._history, self._history.thread, self._facts
        unlabelled_runs = facts.called.keys() - facts.read.keys()  # an earlier release stored no labels
        is_in_doubt = history.certainty is not Certainty.SURE
        if is_in_doubt and thread is not None and (ran := await self._ran_in_the_thread()) is not None:
            is_in_doubt = thread.certainty is not Certainty.SURE
            unlabelled_runs |= (
                set(ran.values())
                - facts.read.keys()
                - {call.report.tool for call in self._record.calls.values()}
            )
        read = worst_of(facts.read, {name: self._label_by_name(name) for name in unlabelled_runs})
        known = Exposure.of(read)
        if not is_in_doubt or known.untrusted:
            return known
        assumed = Exposure.of(worst_of(read, self._context.offer.labels()), is_assumed=True)
        return assumed if assumed.untrusted or not known.doubtful else known

    async def judge(self, checked: Checked, exposure: Exposure) -> GuardStop | None:
        assert self._call is not None
        only_reads = checked.only_reads
        claims = await _by_size(partial(claims_in, checked), len(self._call.written))
        may_follow = self._settings.follow_links and self._call.parent is None
        unvouched, copied = await self._vouch(to_be_vouched_for(claims, exposure, only_reads=only_reads))
        return verdict(claims, exposure, unvouched, copied if may_follow else set(), only_reads=only_reads)

    async def doubts_answers(self) -> bool:
        """Whether a gateway tool's result that is not trusted has come."""
        return any(tool != CLIENTS_TOOLS for tool in (await self.exposure()).doubtful)

    async def refused_images(self, urls: Iterable[str]) -> set[str]:
        own_file = re.compile(
            re.escape(self._context.snapshot.public_url) + r"/files/[0-9a-f]{32}/[\w%-][\w%.-]*"
        )
        unvouched, copied = await self._vouch(
            [Value(Kind.URL, url) for url in urls if not own_file.fullmatch(url)]
        )
        return {url.text for url in unvouched} - copied

    async def _vouch(self, values: Sequence[Value]) -> tuple[set[Value], set[str]]:
        """Those of the values that nobody vouches for, and the links among them that were copied exactly."""
        known, approved = self._settings.known, self._facts.approved
        values = [
            one for one in values if not (digest(one.key) in approved or (known and is_known(one, known)))
        ]
        if not values:
            return set(), set()
        vouching = await _by_size(partial(Vouching, values), sum(len(value.text) for value in values))
        for call in self._calls:
            if call.approval and call.approval.approved and not call.report.is_script:
                with contextlib.suppress(ToolFailure):  # it has expired, and so vouches for nothing
                    whole = await self._in_full(call)
                    await _by_size(
                        partial(vouching.by_approval, whole.report.arguments or {}), len(whole.written)
                    )
        out_of_sight = await self._calls_out_of_sight()
        for words in await self._words(out_of_sight):
            await _by_size(partial(vouching.by_words, words), len(words.text) + len(words.except_in))
        async with contextlib.aclosing(self._sources([*(out_of_sight or ()), *self._calls])) as sources:
            while vouching.open and (source := await anext(sources, None)):
                await _by_size(partial(vouching.by_result, source), sum(map(len, source.texts)))
        return vouching.open, vouching.copied

    async def _words(self, out_of_sight: list[Call] | None) -> list[Words]:
        """The leading system prompt, and the user's own words."""
        request, visible = self._context.request, self._history.visible
        leading = itertools.takewhile(lambda message: message.role in SYSTEM_ROLES, visible)
        prompts = [request.agent.system_prompt if request.agent else "", *map(self._own_words, leading)]
        said = {at: message for at, message in enumerate(visible) if message.role == USER}
        words = [Words("\n".join(prompts))]
        for turn in self._history.turns:
            if turn.reply is not None and turn.verdict is not Verdict.YES:
                reply = said.pop(turn.reply.index, None)
                if reply is not None and turn.verdict is Verdict.OTHER:  # it may quote what it objects to
                    words.append(Words(self._own_words(reply), except_in=visible[turn.index].text))
        if out_of_sight == []:
            return [*words, Words("\n".join(map(self._own_words, said.values())))]
        # Some of the thread is gone, so a user's message may be the model's summary of it. One that follows
        # an answer of ours is not.
        answers = [*self._history.runs, *(turn.index for turn in self._history.turns)]
        first_answer = min(answers, default=len(visible))
        words.append(Words("\n".join(self._own_words(said[at]) for at in said if at > first_answer)))
        if out_of_sight is not None:
            held = [
                "\n".join(source.texts) async for source in self._sources(out_of_sight, with_failures=True)
            ]
            summaries = "\n".join(self._own_words(said[at]) for at in said if at < first_answer)
            words.append(Words(summaries, except_in="\n".join(["", *held])))
        return words

    def _own_words(self, message: Message) -> str:
        parts = (Message(message.role, [part]) for part in message.parts)
        return _REMINDERS.sub(
            "\n", "\n".join(own_words(part, self._context.request.unwrap) for part in parts)
        )

    async def _sources(self, calls: list[Call], *, with_failures: bool = False) -> AsyncGenerator[Source]:
        """The results of these calls and of the client's own tools, the newest first."""
        for call in reversed(calls):
            if call.ran and (with_failures or call.outcome == Outcome.OK):
                with contextlib.suppress(ToolFailure):  # it has expired, and so vouches for nothing
                    yield await self._source_of(call)
        arguments = {call.id: call.arguments for message in self._history.visible for call in message.calls}
        for message in () if with_failures else reversed(self._history.visible):
            if message.result is not None:
                yield Source(Label.UNLABELLED, [message.text], arguments.get(message.result.call_id, ""))

    def _in_full(self, call: Call) -> Awaitable[Call]:
        return outlines.in_full(call, self._history, self._context.journals)

    async def _source_of(self, call: Call) -> Source:
        call, was_shown = await self._in_full(call), call.parent is None
        if call.source is not None and call.report.arguments:  # it has read another call's result again
            call = await own_calls.source_of(call.report.arguments["id"], self._record, self._context)
        result = (await self._context.journals.kept.whole(call, with_files=False)).result
        label = call.report.label or self._label_by_name(call.report.tool or "")
        return Source(label, [part.text for part in result.parts], call.written, was_shown)

    async def _calls_out_of_sight(self) -> list[Call] | None:
        """The thread's calls that the history no longer shows. None if they can't all be read."""
        if self._history.thread is None:
            return []
        if (ran := await self._ran_in_the_thread()) is None:
            return None
        in_sight = {self._record.id, *(turn.record.id for turn in self._history.turns)}
        wanted = {run_of(ref) for ref in ran} - in_sight
        runs = await self._context.journals.load(sorted(wanted)[-_MOST_RUNS_OUT_OF_SIGHT:])
        if len(runs) < len(wanted):
            return None
        return [call for run in runs.values() for call in run.record.calls.values() if call.by_model]

    async def _ran_in_the_thread(self) -> dict[str, str] | None:
        assert self._history.thread is not None
        found = await self._context.journals.find([key := marks.thread_calls_key(self._history.thread.id)])
        return None if found is None else threads.ran_and_awaited(found.get(key, {}))[0]

    def _label_by_name(self, own_name: str) -> Label:
        labels = self._context.snapshot.toolbox.catalog.labels
        return labels.get(own_name, Label.NEUTRAL if own_name in OWN_NAMES else Label.UNLABELLED)


def may_be_exposed(record: Record, history: History) -> bool:
    """A quick test, which a conversation with no results fails."""
    has_a_past = history.turns or history.facts.read or (history.thread and not history.thread.is_new)
    return (
        bool(has_a_past or record.rounds[1:] or len(record.calls) > 1)
        or history.certainty is not Certainty.SURE
    )


def claims_in(checked: Checked) -> Claims:
    tool, arguments = checked.tool, checked.arguments.filled
    return claims_of(
        arguments, _schema_facts(tool), only_reads=checked.only_reads, targets=tool.targets, bound=tool.bound
    )


def _read_before(call: Call | None, record: Record) -> list[Call]:
    """The run's own calls whose results the model, or the script, had when it made this one."""
    script = call and call.parent
    calls: list[Call] = []
    for reply in record.rounds:
        if (script or call) in reply.calls.values():
            break
        calls += (one for made in reply.calls.values() for one in (made, *made.inner))
    if script is not None and call is not None:
        position, made = int(call.ref.rpartition("-")[2]), 0
        for step in script.steps:
            if made <= position:
                calls += (script.inner[number] for numbers in step.fed for number in numbers)
            made += len(step.calls)
    return calls


@functools.lru_cache(1024)
def _schema_facts(tool: CatalogTool) -> SchemaFacts:
    return facts_of(tool.checked.offered_schema)


T = TypeVar("T")


async def _by_size(compute: Callable[[], T], size: int) -> T:
    return compute() if size < _SMALL else await off_the_loop(compute, size=size)

"""What the parts of one run share."""

from collections.abc import Iterator
from dataclasses import dataclass

from gateway.core.conversation.memory import History
from gateway.core.journal.record import Record
from gateway.core.jsontext import Json
from gateway.core.request import RunRequest
from gateway.core.snapshot import Snapshot
from gateway.core.tools import finder
from gateway.core.tools.offer import Offer
from gateway.core.watcher import Watcher


@dataclass(slots=True)
class Context:
    request: RunRequest
    snapshot: Snapshot
    watcher: Watcher
    offer: Offer
    past: History

    def called(self, record: Record) -> list[str] | None:
        """The tools that ran before the record's latest round, and in it if it runs in order."""
        if not self.past.known:
            return None
        rounds = slice(None if record.rounds[-1].sequential else -1)
        return [*(name for one in self.past.before(record) for name in one.called()), *record.called(rounds)]

    def state(self, record: Record, server: str) -> Json:
        states = (one.state(server) for one in self._newest_first(record))
        return next((state for state in states if state is not None), {})

    def history(self, record: Record) -> list[Json]:
        """What the model is to see, up to the record's latest round."""
        agent = self.request.agent
        messages = (
            [{"role": "system", "content": agent.system_prompt}] if agent and agent.system_prompt else []
        )
        messages += self.past.restored(self.snapshot.limits.max_restored_chars)
        for one in record.rounds[:-1]:
            messages += one.replay()
        return messages

    def offer_again(self, record: Record) -> None:
        """Where not all tools fit, those that the conversation awaits, found or used stay on offer."""
        if self.offer.is_searching:
            calls = [call for one in self._newest_first(record) for call in reversed(one.calls.values())]
            awaited = [call.name for call in calls if call.outcome is None]
            found = self.state(record, finder.SERVER).get("found", ())
            self.offer.include([*awaited, *found, *(call.name for call in calls)])

    def _newest_first(self, record: Record) -> Iterator[Record]:
        return reversed([*self.past.before(record), record])

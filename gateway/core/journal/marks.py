"""Every kind of mark, and the key that it lies under. The keys and values are part of the stored format."""

import math
import time
from collections.abc import Iterable, Sequence
from enum import StrEnum

from gateway.core.digests import digest
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json, to_text
from gateway.core.policy.once import Claim

AGENTS = "agents"
KEYS = "keys"
SETTINGS_VERSION = "settings-version"
KEY_USE = "key-use"
LOOSE_ENDS = "loose-ends"
RESTORING = "restoring"
SUMS_VERSION = "sums-version"
WAITING_APPROVALS = "approvals"
DECIDED_CALLS = "decided"
UPGRADES = "upgrades"
DELETED_RESPONSES = "deleted-responses"
BEAT_FIELD, RECENT_FIELD, BEHIND_FIELD = "beat", "recent", "behind"  # of a lease

PLAIN = "="  # stands before the id of a run that holds nothing to restore. Earlier formats have "" for both.
FOREVER = 100 * 365 * 86400.0
_A_DAY = 86400.0
_A_YEAR = 365 * _A_DAY


def answer(history: str, hidden_rounds: str, run_id: str, seconds: float, *, is_plain: bool) -> Mark:
    """Leads from the fingerprint of a history to the run that gave its last message.

    The field is a digest of the hidden rounds, so two fields mean that we can't tell which run the client
    saw. A plain answer has no digest, and its run need not be read.
    """
    return Mark(history, hidden_rounds, PLAIN + run_id if is_plain else run_id, seconds)


def next_turns_key(run_id: str) -> str:
    return f"next:{run_id}"


def next_turn(run_id: str, later_run: str, seconds: float) -> Mark:
    """Leads from a run to one that went on from its answer."""
    return Mark(next_turns_key(run_id), later_run, "", seconds)


def clue(key: str, sameness: str, run_id: str, seconds: float) -> Mark:
    """Leads from an answer's text, or a call's id in it, to its run. With two fields we can't tell which."""
    return Mark(key, sameness, run_id, seconds)


def client_calls_key(caller: str) -> str:
    return f"client-calls:{caller}"


def client_calls(caller: str, seconds: float) -> Mark:
    """Shows that a caller has been given client calls, so its histories are worth searching for ids."""
    return Mark(client_calls_key(caller), "", "", seconds)


class Stage(StrEnum):
    """How far a run had come when it was last marked for its retries."""

    OPEN = "open"  # it has started no call. Only an SDK's retry minds it.
    RESUMABLE = ""
    DELIVERED = "delivered"  # only an SDK's retry minds it


def retried(request: str, run_id: str, stage: Stage, seconds: float) -> Mark:
    """Leads from the fingerprint of a request to a run that its retry may resume."""
    return Mark(request, run_id, stage.value, seconds)


def undelivered(place: str, run_id: str, seconds: float) -> Mark:
    """Leads from a place in a conversation to a run that has made calls there and has not been delivered."""
    return Mark(place, run_id, "", seconds)


def regenerable(place: str, run_id: str, depth: int, seconds: float) -> Mark:
    """Takes the place of `undelivered` once a run that changed something has been delivered in a thread.

    `depth` is how many messages its request had, which tells a regenerated answer from a later turn that
    happens to have the same words.
    """
    return Mark(place, run_id, str(depth), seconds)


def refusal_key(caller: str, body: str) -> str:
    return "refused:" + digest([caller, body])


def refusal(key: str, run_id: str, seconds: float) -> Mark:
    """Names the latest request with this caller and body whose first try got an error."""
    return Mark(key, "", run_id, seconds)


def cancellable_key(cancel_id: str) -> str:
    return f"cancellable:{cancel_id}"


def cancellable(cancel_id: str, run_id: str, attempt: int) -> Mark:
    """Leads from a client's own id for its request to the attempt that serves it."""
    return Mark(cancellable_key(cancel_id), run_id, str(attempt), _A_DAY)


def person_key(name: str) -> str:
    return "person:" + digest(name)


def run_of_person(name: str, run_id: str, key_name: str, seconds: float) -> Mark:
    """Lists a run under a name that its caller went by.

    Apart from sign-ins, all else that is kept of a person hangs on their runs.
    """
    return Mark(person_key(name), run_id, key_name, seconds)


def sign_ins_key(user: str) -> str:
    return "sign-ins:" + digest(user)


def sign_in_of_person(user: str, encrypted_key: str, key_id: str) -> Mark:
    """Leads from a user to their tokens, which may outlast their runs, their key and the tool server."""
    return Mark(sign_ins_key(user), encrypted_key, key_id, FOREVER)


def upgrade_done(step: str) -> Mark:
    """Shows that one step of bringing an earlier release's data up to date has been taken."""
    return Mark(UPGRADES, step, "", FOREVER)


def thread_key(thread_id: str) -> str:
    return f"thread:{thread_id}"


def thread(thread_id: str, fact: str, seconds: float, value: str = "") -> Mark:
    """A fact about a thread, which holds for so long. `memory.threads` has them."""
    return Mark(thread_key(thread_id), fact, value, seconds)


def thread_calls_key(thread_id: str) -> str:
    return f"thread-calls:{thread_id}"


def thread_call(thread_id: str, call_ref: str, tool: str | None, seconds: float = 0) -> Mark:
    """Counts a call's tool in a thread or, with no tool, no longer."""
    return Mark(thread_calls_key(thread_id), call_ref, tool, seconds)


def deferred_call(sameness: str, call_ref: str, seconds: float) -> Mark:
    """Claims the lead among the same calls of a user or a thread, for as long as this one is unsettled."""
    return Mark(f"deferred:{sameness}", call_ref, "", seconds)


def decided_call(call_ref: str, seconds: float) -> Mark:
    """Lists a deferred call that an operator has decided on, for any process to settle."""
    return Mark(DECIDED_CALLS, call_ref, "", seconds)


def loose_end(run_id: str, due: float, seconds: float) -> Mark:
    """Lists a run with a call that may end with no request to record it, and when to look at it."""
    return Mark(LOOSE_ENDS, run_id, repr(due), seconds + max(due - time.time(), 0))


def decisions_key(operator: str) -> str:
    return f"decisions:{operator}"


def decision(operator: str, call_ref: str, seconds: float) -> Mark:
    """Lists a call among those that an operator has decided on. The value is when."""
    return Mark(decisions_key(operator), call_ref, repr(time.time()), seconds)


def idempotency_key(caller: str, given: str) -> str:
    return "idempotent:" + digest([caller, given])


def idempotent(key: str, run_id: str, request: str, seconds: float) -> Mark:
    """Claims an Idempotency-Key for one run, and holds the digest of the request that it came with."""
    return Mark(key, run_id, request, seconds)


def once_key(name: str) -> str:
    return f"once:{name}"


def once(claims: Iterable[Claim], holder: str) -> list[Mark]:
    """The marks of a call's `once` claims. Each lists all its claim's names, to be released together."""
    made: dict[str, Mark] = {}
    for names, days in sorted(claims, key=lambda claim: claim.days or math.inf):  # the longest wins
        seconds = FOREVER if days is None else days * _A_DAY
        made |= {name: Mark(once_key(name), holder, " ".join(names), seconds) for name in names}
    return list(made.values())


def approval(approval_id: str, run_id: str, seconds: float) -> Mark:
    """Leads from an approval's id to the run whose journal holds it."""
    return Mark(approval_id, "", run_id, seconds)


def waiting_approval(approval_id: str, notice: Json | None = None, seconds: float = 0) -> Mark:
    """Puts a notice on the operators' list or, with none, takes it off."""
    return Mark(WAITING_APPROVALS, approval_id, to_text(notice) if notice else None, seconds)


def lease_key(process: str) -> str:
    return f"process:{process}"


def lease(process: str, field: str, seconds: float) -> Mark:
    """Shows that a process lived within so many seconds. The value changes with each renewal."""
    return Mark(lease_key(process), field, repr(time.time()), seconds)


def probe() -> Mark:
    """A write of an ordinary result's size. No store refuses it for that size, and a full one has no room."""
    return Mark("probe", "", "." * 65_536, 1)


def outline_key(run_id: str) -> str:
    return f"outline:{run_id}"


def outline(run_id: str, batch: str | None, seconds: float = 0) -> Mark:
    """A run's journal without the long texts that its conversation no longer shows; or its removal."""
    return Mark(outline_key(run_id), "", batch, seconds)


def agent(agent_id: str, settings: Json | None) -> Mark:
    """Stores an agent or, with no settings, removes it."""
    return Mark(AGENTS, agent_id, to_text(settings) if settings else None, FOREVER)


def stored_key(name: str, stored: Json | None) -> Mark:
    """Stores a client key, with only the hashes of its secrets; or, with None, revokes it."""
    return Mark(KEYS, name, to_text(stored) if stored else None, FOREVER)


def settings_version(version: str | None) -> Mark:
    """Changes whenever a stored key or agent does, so that they need not be read to tell."""
    return Mark(SETTINGS_VERSION, "", version, FOREVER)


def key_use(key_id: str, moment: float) -> Mark:
    """When a key was last used."""
    return Mark(KEY_USE, key_id, str(int(moment)), _A_YEAR)


def response_key(run_number: str) -> str:
    return f"response:{run_number}"


def response(key: str, owner: str, stored: Json | None, seconds: float = 0) -> Mark:
    """Stores a response for the key that made it or, with none, removes it."""
    return Mark(key, owner, to_text(stored) if stored else None, seconds)


def family_key(family: str) -> str:
    return f"family:{family}"


def family_member(family: str, response: str, pages: Sequence[str] | None, seconds: float = 0) -> Mark:
    """Lists a stored response, with its pages, among those that share values. With no pages, unlists it."""
    return Mark(family_key(family), response, None if pages is None else " ".join(pages), seconds)


def family_version(family: str, version: str | None) -> Mark:
    """Changes whenever one of a family's responses is deleted."""
    return Mark(f"family-version:{family}", "", version, _A_DAY)


def deleted_response(response: str, family: str, pages: Sequence[str], seconds: float) -> Mark:
    """Lists a deleted response until the values that it alone held have been removed."""
    return Mark(DELETED_RESPONSES, response, " ".join([family, *pages]), seconds)


def shared_value_key(name: str) -> str:
    return f"shared:{name}"


def shared_value(name: str, text: str, seconds: float) -> Mark:
    """A piece of any number of stored responses' histories, under its digest."""
    return Mark(shared_value_key(name), "", text, seconds)


def fresh_value_key(name: str) -> str:
    return f"fresh:{name}"


def fresh_value(name: str, retention: float, seconds: float) -> Mark:
    """While this lasts, the shared value has at least `retention` seconds left."""
    return Mark(fresh_value_key(name), "", repr(retention), seconds)


def item_key(item_id: str) -> str:
    return "item:" + digest(item_id)


def item(item_id: str, owner: str, response: str, seconds: float) -> Mark:
    """Leads from an upstream's id for an output item to the key of the stored response that holds it."""
    return Mark(item_key(item_id), owner, response, seconds)


def image_key(image: str) -> str:
    return f"image:{image}"


def file_key(token: str) -> str:
    return f"file:{token}"


def file(token: str, header: Json, seconds: float) -> Mark:
    """Says what a stored file is. `kept` has its bytes."""
    return Mark(file_key(token), "", to_text(header), seconds)


def issuer_key(encrypted: str) -> str:
    return f"seal:{encrypted}"


def issuer(encrypted: str, upstream: str, seconds: float) -> Mark:
    """Names the upstream that issued the encrypted content with this digest."""
    return Mark(issuer_key(encrypted), upstream, "", seconds)


def known_tools_key(server: str, address: Json) -> str:
    return "tools:" + digest([server, address])


def known_tools(key: str, tools: list[Json]) -> Mark:
    """A remote server's last list of tools."""
    return Mark(key, "", to_text(tools), _A_YEAR)


def pins_key(server: str) -> str:
    return f"pins:{server}"


def pin(server: str, tool: Json) -> Mark:
    """A tool as it was first listed, or last accepted."""
    return Mark(pins_key(server), digest(tool["name"]), to_text(tool), FOREVER)


def pins_version_key(server: str) -> str:
    return f"pins-version:{server}"


def pins_version(server: str, version: str | None) -> Mark:
    """Changes whenever a server's pins do, so that they need not be read to tell."""
    return Mark(pins_version_key(server), "", version, FOREVER)


def bound_key(server: str) -> str:
    return f"bound:{server}"


def bound(server: str, binding: tuple[str, str, str]) -> Mark:
    """Shows that a bind's pattern has matched a tool that had its argument."""
    return Mark(bound_key(server), to_text(binding), "", FOREVER)


def reload(replica: str, sameness: str, run_id: str) -> Mark:
    """Claims the recording of a reload, which each of a replica's workers makes for itself."""
    return Mark(f"reload:{replica}:{sameness}", run_id, "", 60)


def rate_key(key_id: str) -> str:
    """Of the counter of a client key's requests."""
    return f"rate:{key_id}"


def refusals_key(key_id: str) -> str:
    """Of the counter of a client key's refused requests that the audit trail has taken."""
    return f"refusals:{key_id}"


def quota_key(key_id: str, counted: str, began: int) -> str:
    """Of the counters of one of a key's quotas in one period. A field is a user's digest, or empty."""
    return f"quota:{key_id}:{counted}:{began}"


def usage_key(by: str, span: int, began: int) -> str:
    """Of what was used in so many seconds. A field is a measure, a space, and a name as JSON."""
    return f"usage:{by}:{span}:{began}"


def usage_sums(by: str, span: int, began: int, rows: str | None = None, seconds: float = 0) -> Mark:
    """The counters of days that are over, added up into one value; or, with no rows, its removal."""
    return Mark(f"usage-sums:{by}:{span}:{began}", "", rows, seconds)


def sums_version(version: str | None) -> Mark:
    """Changes whenever a counter of a day that is over does."""
    return Mark(SUMS_VERSION, "", version, FOREVER)


def lineage_key(proof: str) -> str:
    return f"lineage:{proof}"


def lineage(proof: str, sealed_first_secret: str) -> Mark:
    """Leads from a key's secret to the one that the key began with; or is empty, if that is this one."""
    return Mark(lineage_key(proof), "", sealed_first_secret, FOREVER)


def encrypted(name: str, value: str | None, seconds: float | None) -> Mark:
    """An encrypted value, such as a token. With no `seconds` it stays."""
    return Mark(f"sealed:{digest(name)}", "", value, FOREVER if seconds is None else seconds)

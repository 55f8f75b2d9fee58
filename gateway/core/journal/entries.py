"""The entries of a run's journal: what happened, in the past tense.

A class's `tag` and its fields' stored names are the format, and `tests/store/test_formats.py` pins them. To
rename a field, keep its stored name with `field(name=...)`. A new field needs a default, and no new format:
a reader skips what it doesn't know.
"""

from msgspec import Struct, field

from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.journal.facts import NO_FACTS, Certainty, ConversationFacts
from gateway.core.jsontext import Json, with_whole_numbers
from gateway.core.messages.events import Answered
from gateway.core.messages.message import Message
from gateway.core.policy.callers import Caller
from gateway.core.policy.labels import Label
from gateway.core.policy.settings import ADMIN, Action, Approver
from gateway.core.results.parts import Result

# Some clients send a header as UTF-8 and others as Latin-1, whose bytes reach us as surrogates.
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


class Entry(Struct, omit_defaults=True, tag_field="type"):
    pass


class OwnersEntry(Entry, kw_only=True):
    """Written by the run's owner. It counts only while that attempt owns the run."""

    attempt: int = 0
    time: float = 0


class RunOpened(OwnersEntry, tag="opened"):
    owner: str  # the process
    api: str
    caller: str = ""  # a digest of the next three and the credential
    key_name: str = field(default="", name="key")
    agent_id: str = field(default="", name="agent")
    user: str = ""
    model: str = ""
    thread: str = ""  # as the client named it
    thread_id: str = ""  # a digest of that, the key and the user
    proof: str = ""  # this and the next two are the Caller's, for a call that starts with no request
    groups: tuple[str, ...] | None = ()
    aliases: tuple[str, ...] = ()
    is_verified: bool = field(default=False, name="vouched")
    change: Json | None = None  # where the run stands for a change of settings
    key_serial: str = ""  # as in `Caller`

    @classmethod
    def by(cls, caller: Caller, owner: str, api: str, model: str, thread: str) -> "RunOpened":
        return cls(
            owner=owner,
            api=api,
            key_name=caller.key_name,
            key_serial=caller.key_serial,
            agent_id=caller.agent_id,
            user=caller.user,
            model=excerpt(model),
            thread=excerpt(thread.translate(_AS_LATIN_1)),
            proof=caller.proof,
            groups=caller.groups,
            aliases=caller.aliases,
            is_verified=caller.is_verified,
        )


class RunTakenOver(Entry, tag="resumed"):
    """A retry became the run's owner, as its next attempt."""

    attempt: int
    owner: str
    time: float


class RunCancelled(Entry, tag="cancelled"):
    """The client of this attempt has said that it no longer waits."""

    attempt: int


class RunOutlined(Entry, tag="outlined"):
    """It begins an outline, and is in no journal. `memory.outlines` explains them."""

    version: int  # of the journal that the outline was made from
    sizes: dict[str, int]  # by ref, what each of the calls whose texts are left out would take in a prompt


class RunClaimed(OwnersEntry, tag="claimed"):
    """An Idempotency-Key stands for the run, so its answer is to be kept whole."""


class RunContinued(OwnersEntry, tag="continued"):
    """The run's history leads back to an earlier run."""

    parent: str


class TurnFollowed(OwnersEntry, tag="followed"):
    """The last answer in the run's history was this run's, even if it holds nothing to restore."""

    previous: str


class Transcribed(OwnersEntry, tag="transcribed"):
    """What the user asked, or what they were answered. It is kept only under `audit.transcripts`."""

    question: str | None = None
    answer: str | None = None


class RunInherited(OwnersEntry, tag="inheritance"):
    """What the run knew of its conversation, for a later history that shows less of it."""

    facts: ConversationFacts = NO_FACTS
    certainty: Certainty = Certainty.SURE
    ancestors: list[str] = field(default_factory=list)  # runs with a tool's state, or a call yet to end
    # Runs whose rounds the model saw, and that no answer stands for: how many messages back each belongs.
    carried: dict[str, int] = field(default_factory=dict)

    notes: dict[str, str] = field(default_factory=dict)  # what the model was told after each of those


class NoteAdded(OwnersEntry, tag="noted"):
    """The gateway told the model something after the last result of a round."""

    round: int
    text: str


class ModelReplied(OwnersEntry, tag="round"):
    """The model called gateway tools: a hidden round."""

    round: int
    message: Message
    client_positions: list[int] = field(default_factory=list, name="client")  # of the client's own calls
    sequential: bool = False
    usage: Json | None = None
    cost: float | None = None  # in dollars, if it is known


class CallRequested(OwnersEntry, tag="requested"):
    """The client itself called a tool, with no model."""

    name: str
    arguments: str


class RunAnswered(OwnersEntry, tag="answer"):
    """The client's answer is ready."""

    finish: str
    rounds: int = 0
    usage: Json | None = None
    status: int = 200
    question: str | None = None  # the approval that the answer asks the user for
    streamed_prefix: str = field(default="", name="lead")  # what the client saw of the hidden rounds' text
    private: Message | None = None  # what clients drop of the answer, and providers want back
    client_call_ids: list[str] = field(default_factory=list)
    continues: bool = False  # the request ended in an assistant's message, which the client may join this to
    repeatable: bool = False  # the journal holds all that is needed to give this answer again
    whole: Answered | None = None
    cost: float | None = None  # of all its rounds, if it is known
    round_limit: bool = False  # the run had used all its rounds of calls


class RunEnded(OwnersEntry, tag="ended"):
    """The client has the answer, has an error, or has gone."""

    status: int
    delivered: bool = False
    error: str | None = None
    is_final: bool = field(default=False, name="final")  # it was ended in a backup, and can't be resumed


class Ruling(Struct, frozen=True, omit_defaults=True):
    """What the rules said of a call, and those of their facts that can't be had from its run."""

    action: Action
    arguments: Json | None = None  # as the rules saw them, if an approver is shown them otherwise
    requires_confirmation: bool = field(default=False, name="confirm")
    called: list[str] | None = None  # these two are kept only if a rule read them, and they are short
    alongside: list[str] = field(default_factory=list)
    untrusted: bool = False
    claims: str | None = None  # of the caller's token; kept only if the permissions read them
    approver: Approver | None = None


class GuardStop(Struct, frozen=True):
    """Why the guard did not let a call pass."""

    check: str  # `addresses` or `changes`
    reason: str
    values: list[str]  # a digest of each that nobody had vouched for


class CheckReport(Struct, frozen=True, omit_defaults=True):
    """What the checks found out about a call, as far as they got."""

    server: str | None = None
    tool: str | None = None
    arguments: Json | None = None  # as an approver is shown them
    rule: str | None = None
    ruling: Ruling | None = None
    only_reads: bool = False  # the call changes nothing
    is_script: bool = False  # the call is a script, which the gateway runs itself
    label: Label | None = None  # of its tool; None in earlier formats
    guard: GuardStop | None = None

    def identity(self) -> str:
        """The same for the same call, in which 5.0 is 5, though `true` is not 1."""
        return digest([self.server, self.tool, with_whole_numbers(self.arguments)])

    def is_same_call(self, other: "CheckReport") -> bool:
        """Comparing the arguments is cheap and settles most cases, but takes `true` for 1."""
        return self.arguments == other.arguments and self.identity() == other.identity()


class Approval(Struct, frozen=True, omit_defaults=True):
    id: str
    approver: Approver
    reason: str
    expires: float
    approved: bool | None = None
    by: str | None = None
    remark: str | None = None  # the reason that came with the decision
    approvers: list[str] | None = None  # the operators who may decide besides the admin; None: all
    timeout: float | None = None  # its rule's own
    deferred: bool = False  # no request waits for it, and a yes starts the call
    binds: str | None = None  # the identity of the call that it is for, if its report spells that otherwise

    def may_be_decided_by(self, operator: str) -> bool:
        return operator == ADMIN or self.approvers is None or operator in self.approvers

    def why_refused(self) -> str:
        """For a call whose approval was declined or has lapsed."""
        if self.approved is False:
            return f"The {self.approver} declined this call. {self.remark or self.reason}"
        return f"The approval was not given and used in time. {self.reason}"


class CallEntry(Entry):
    """Written by whoever moves a call on. It counts only until the call is settled."""

    ref: str = field(name="call")


class ApprovalAsked(CallEntry, tag="asked"):
    report: CheckReport = field(name="findings")
    approval: Approval


class QuestionShown(CallEntry, tag="questioned"):
    """The user was asked, and has this long to reply."""

    expires: float


class ApprovalDecided(CallEntry, tag="decided"):
    approved: bool
    by: str
    expires: float  # a yes must be used by then
    remark: str | None = None


class ApprovalRebound(CallEntry, tag="rebound"):
    """An upgrade has worked out today's identity of a call that an earlier release put up for approval."""

    identity: str


class ApprovalWithdrawn(CallEntry, tag="withdrawn"):
    """The user took a yes back before its call was sent."""


class CallStarted(CallEntry, tag="started"):
    """The intent to send a call, stored before it is sent."""

    report: CheckReport = field(name="findings")
    runner: str  # the process
    time: float


class ScriptAdvanced(CallEntry, tag="advanced"):
    """A script was given some results, and then made more calls. These are all that its replay needs.

    A script's calls are numbered from 0, in the order in which it made them.
    """

    step: int  # it counts only as the script's next step
    fed: list[list[int]]  # whose results it was given: each inner list at once
    calls: list[tuple[str, str]]  # the name and the arguments of each new call
    pending: list[int] = field(default_factory=list)  # those of `fed` that had no result yet


class CallNotSent(CallEntry, tag="not_sent"):
    """A call that was started was not sent after all."""

    started: float | None = None  # which start this undoes; None: whichever was the last


class CallFinished(CallEntry, tag="finished"):
    result: Result
    seconds: float | None = None
    state: Json | None = None
    source: tuple[str, Label] | None = None  # for `read_result`: the tool whose result it read, and its label


class CallRefused(CallEntry, tag="refused"):
    """A call ended without being sent, or sent again."""

    report: CheckReport = field(name="findings")
    result: Result
    seen_start: float | None = field(default=None, name="seen")  # it counts only if no other has come since


class CallJoined(CallEntry, tag="joined"):
    """The same call awaited an operator already. This one is never sent, and ends as that one does."""

    report: CheckReport = field(name="findings")
    leader: str  # that call's ref


class CallAbandoned(CallEntry, tag="abandoned"):
    """A call's time passed before it started, or the conversation went on without it."""

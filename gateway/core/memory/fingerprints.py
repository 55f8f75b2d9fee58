"""Hashes by which a request, or a point in a conversation, is known when it comes again.

Each starts from the caller, credential included, so that none serves another caller and none can be
guessed from the store. They are part of the stored format: a change here makes every conversation unknown.
"""

import functools
import hashlib
import itertools
import re

from gateway.core.digests import DIGEST_LENGTH, digest
from gateway.core.jsontext import Json
from gateway.core.memory import spelling
from gateway.core.messages.message import ASSISTANT, NOBODY, SYSTEM_ROLES, TOOL, USER, Message, Raw, Text
from gateway.core.messages.own_words import REMINDER, is_aside, last_spoken, own_words
from gateway.core.messages.request import MANY_MESSAGES
from gateway.core.policy.callers import Caller
from gateway.core.questions.questions import ID_PREFIX, id_in
from gateway.core.request import RunRequest
from gateway.core.tasks import off_the_loop

RECENT_MESSAGES = 16  # among which a turn that was broken off is looked for

_THINKING = re.compile(r"<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_BLANK_LINES = re.compile(r"\n{3,}")


@functools.lru_cache(256)
def caller_digest(caller: Caller) -> str:
    return digest([caller.key_name, caller.credential, caller.agent_id, caller.user, *caller.aliases])


class Fingerprints:
    """All the hashes of one request.

    There are three chains of them, each more forgiving than the last. For most requests they are one object.

        exact     takes in the client's asides, and tells a retry from another request
        history   skips them, since the next turn will have other asides
        loose     also skips what the client will change: today's date, or a template around the user's words

    An answer is marked under both of the last two, since a date that stays is soon no longer today's.
    """

    def __init__(self, request: RunRequest) -> None:
        self.caller = caller_digest(request.caller)
        self.continued = _continued_in(request.ask.messages)
        chain = functools.partial(_Chain, request.caller, self.continued)
        self.exact = self.history = chain(request.ask.messages, skips_asides=False)
        if self.exact.has_asides:
            self.history = chain(request.ask.messages, skips_asides=True)
        self.loose = chain(loosened, skips_asides=True) if (loosened := _loosened(request)) else self.history
        self.lasting = [self.history] if self.loose is self.history else [self.history, self.loose]
        set_aside = map(spelling.in_full, self.exact.set_aside)
        self.request = _digest_of(request, {"messages": [self.exact.hash.hexdigest(), *set_aside]})

    def with_answer(self, message: Message) -> list[str]:
        """Of the history as the next turn will send it, with this answer at its end."""
        return [_with_answer(chain.hash, message) for chain in self.lasting]

    def with_joined_answer(self, joined: Message) -> list[str]:
        """Of the history once the client has put this in place of the message that was continued."""
        return [_with_answer(chain.before_continued, joined) for chain in self.lasting]


async def fingerprints_of(request: RunRequest) -> Fingerprints:
    if len(request.ask.messages) > MANY_MESSAGES:
        return await off_the_loop(lambda: Fingerprints(request))
    return Fingerprints(request)


def _loosened(request: RunRequest) -> list[Message] | None:
    """The messages without what their client will change. None if they have nothing of the kind."""
    messages, rewrites = request.ask.messages, {}
    if request.unwrap is not None:
        rewrites[USER] = request.unwrap
    if request.steady is not None and not request.caller.is_one_person:
        rewrites |= dict.fromkeys(SYSTEM_ROLES, request.steady)
    # Only the leading system messages count, so without a template the rest need not be gone through.
    considered = messages if USER in rewrites else itertools.takewhile(lambda one: one.role != USER, messages)
    changed = {}
    for index, message in enumerate(considered):
        if message.role in rewrites:
            loose = Message(message.role, message.parts).rewritten(rewrites[message.role])
            if loose.parts is not message.parts:
                changed[index] = loose
    return [changed.get(index, message) for index, message in enumerate(messages)] if changed else None


def exact_digest(request: RunRequest) -> str:
    """Of all that a request says, for telling whether an Idempotency-Key has come with another request."""
    messages = list(map(spelling.in_full, request.ask.messages))
    return _digest_of(request, {"messages": messages} if messages else {})


def _digest_of(request: RunRequest, messages: Json) -> str:
    options = request.ask.options if request.call is None else request.call._asdict()
    own_options = [] if request.ask.own_options is None else [request.ask.own_options]
    return digest([request.api, request.scope.narrowed, options | messages, *own_options])


class _Chain:
    """A running hash of a request's messages, and its value at each point that may be looked up."""

    def __init__(
        self, caller: Caller, continued: int | None, messages: list[Message], *, skips_asides: bool
    ) -> None:
        self.hash = self.before_continued = hashlib.sha256(caller_digest(caller).encode())
        self.answers: dict[int, str] = {}  # up to each assistant message, by its index
        self.places: dict[int, str] = {}  # up to each of the last few other messages, by the index after it
        self.questions: dict[int, str] = {}  # the approval id that an assistant message ends in
        self.encrypted: list[Raw] = []  # of the messages that hold encrypted content
        self.set_aside: list[Message] = []  # these tell requests apart, but not histories
        self.has_asides = False
        self.has_client_results = False
        self._skips_asides = skips_asides
        self._is_one_person = caller.is_one_person
        self._user_has_spoken = False
        # An item just before an answer may have come with it, so it is hashed after that answer.
        self._held_items: list[bytes] = []

        recent = len(messages) - RECENT_MESSAGES
        for index, message in enumerate(messages):
            if index == continued:
                self.before_continued = self.hash.copy()
            if message.raw is not None and message.raw.encrypted:
                self.encrypted.append(message.raw)
            if message.role == ASSISTANT:
                self._add_answer(index, message)
            elif message.role == NOBODY:
                self._add_item(message)
            elif message.role in SYSTEM_ROLES:
                self._add_instructions(message)
            elif self._add_said(message) and index >= recent:
                self.places[index + 1] = self.hash.hexdigest()

    def _add_answer(self, index: int, message: Message) -> None:
        text, rest = _text_and_rest(message)
        # A search for one character is many times faster than one for a word, and most texts fail it.
        if "-" in text and ID_PREFIX in text and (approval_id := id_in(message)):
            self.questions[index] = approval_id
        text = without_thinking(text) if "<" in text or "\n" in text else text.strip()
        self.hash.update(_framed(ASSISTANT, text) + rest)
        self.answers[index] = self.hash.hexdigest()[:DIGEST_LENGTH]

    def _add_item(self, message: Message) -> None:
        self.set_aside.append(message)
        if message.raw is not None and message.raw.encrypted:
            self._held_items.append(_framed(NOBODY, message.raw.encrypted[0]))

    def _add_instructions(self, message: Message) -> None:
        """Clients put the time of day there.

        But where no user is named, it may be all that tells two apart.
        """
        if self._is_one_person:
            self.set_aside.append(message)
            return
        self.has_asides |= self._user_has_spoken
        if not (self._user_has_spoken and self._skips_asides):
            self._add_said(message)

    def _add_said(self, message: Message) -> bool:
        """False if nothing of the message counts."""
        text, rest = _text_and_rest(message)
        if rest and message.role == TOOL:
            self.has_client_results = True
        if "<" in text and REMINDER in text:
            self.has_asides = True
            if self._skips_asides:
                if message.role == USER and is_aside(message):
                    return False
                text = own_words(message)
        while self._held_items:
            self.hash.update(self._held_items.pop(0))
        self.hash.update(_framed(message.role, text.strip()) + rest)
        self._user_has_spoken |= message.role == USER
        return True


def _text_and_rest(message: Message) -> tuple[str, bytes]:
    parts = message.parts
    if len(parts) == 1 and type(parts[0]) is Text:
        return parts[0].text, b""
    return message.text, spelling.beside_text(message)


def _continued_in(messages: list[Message]) -> int | None:
    """The index of an assistant's message that the request ends in, and so asks the model to go on with."""
    last = last_spoken(messages, len(messages))
    if last is None or messages[last].role != ASSISTANT:
        return None
    has_reply = any(later.role == NOBODY for later in messages[last:])  # such as a hosted tool's approval
    return None if has_reply else last


def _with_answer(history: "hashlib._Hash", message: Message) -> str:
    text, rest = _text_and_rest(message)
    chain = history.copy()
    chain.update(_framed(ASSISTANT, without_thinking(text)) + rest)
    return chain.hexdigest()[:DIGEST_LENGTH]


def without_thinking(text: str) -> str:
    """An assistant's text as any client would send it back: with no `<think>` block and no extra space."""
    if "<" in text and "</think>" in text:
        before, _, after = text.partition("</think>")
        text = _THINKING.sub("", text if "<think>" in before else after)  # a template may have opened it
    if "\n" in text and "\n\n\n" in text:
        text = _BLANK_LINES.sub("\n\n", text)
    return text.strip()


def _framed(role: str, text: str) -> bytes:
    """With its length, so that no two lists of messages run together into the same bytes."""
    return f"{role} {len(text)} {text}".encode("utf-8", "surrogatepass")

"""The steps of a sign-in. OAuth itself is each server's `Provider`'s affair."""

import secrets
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from gateway.core.errors import GatewayError, excerpt
from gateway.core.jsontext import Json
from gateway.core.messages.message import ASSISTANT, USER, Message
from gateway.core.messages.own_words import own_words
from gateway.core.policy.callers import Caller
from gateway.core.request import RunRequest
from gateway.core.sign_in import codes
from gateway.core.sign_in.links import LIFETIME, Invitation, Links, Person, invitation_of

UNCLAIMED = "unclaimed "  # begins the name of an account whose tokens wait for a code

_LONGEST_MESSAGE_WITH_A_CODE = 200  # a longer one only quotes it, unless it begins with it
_A_CODE = "(a sign-in code)"


class Provider(Protocol):
    """One server's sign-in. What goes wrong is a GatewayError. An `account` of None is the gateway's own."""

    is_for_users: bool

    async def needs_login(self) -> bool: ...

    async def invitation(self) -> tuple[Invitation, Json]:
        """For the gateway's own sign-in; and what its operator may need to know to register it."""

    async def begin(self, invitation: Invitation, account: str | None, browser: str) -> tuple[str, str]:
        """The provider's page, and the `state` that the callback will carry."""

    async def finish(self, callback_url: str, account: str | None, browser: str) -> None: ...

    async def hand_over(self, account: str, person: Person) -> None: ...


class Finished(NamedTuple):
    server: str
    person: Person | None
    code: str | None


class SignIns:
    def __init__(self, links: Links, providers: Mapping[str, Provider]) -> None:
        self.public_url = links.public_url
        self.takes_codes = any(provider.is_for_users for provider in providers.values())
        self._links = links
        self._providers = providers
        self._codes = codes.Codes(links.values)

    async def logins_needed(self) -> dict[str, bool]:
        return {server: await provider.needs_login() for server, provider in self._providers.items()}

    async def login(self, server: str) -> Json:
        invitation, about = await self._provider(server).invitation()
        return {"url": await self._links.make(invitation), **about}

    async def follow(self, link: str, browser: str) -> str:
        """Where the browser is to go."""
        if (invitation := await self._links.use(link)) is None:
            raise GatewayError(410, "This link has been used, or is over 10 minutes old. Ask for a new one.")
        account = UNCLAIMED + secrets.token_hex(16) if invitation.person else None
        url, state = await self._provider(invitation.server).begin(invitation, account, browser)
        await self._links.values.put(f"flow {state} {browser}", [list(invitation), account], LIFETIME)
        return url

    async def finish(self, callback_url: str, state: str, browser: str) -> Finished:
        if (flow := await self._links.values.take(f"flow {state} {browser}")) is None:
            cause = "This sign-in has ended, or was begun in another browser or with cookies off."
            raise GatewayError(400, f"{cause} Ask for a new link.")
        (server, person, _), account = invitation_of(flow[0]), flow[1]
        await self._provider(server).finish(callback_url, account, browser)
        return Finished(
            server, person, person and await self._codes.issue(person, codes.Unclaimed(server, account))
        )

    async def claim(self, caller: Caller, code: str) -> str:
        """Gives the name of the server that the user is now signed in to."""
        if not caller.is_verified:
            raise GatewayError(400, "A token or the key's `user_header` must name the user.", param="user")
        person = caller.key_name, caller.user
        if (unclaimed := await self._codes.redeem(person, code)) is None:
            message = "That code is wrong, used, over 10 minutes old or another user's."
            raise GatewayError(400, message, code="invalid_code", param="code")
        await self._provider(unclaimed.server).hand_over(unclaimed.account, person)
        await self._codes.note_as_claimed(person, code, unclaimed.server)
        return unclaimed.server

    async def without_codes(self, request: RunRequest) -> list[Message]:
        """The messages as the model may see them. A code that the user has just sent is claimed."""
        messages = list(request.ask.messages)
        last_answer = max((at for at, one in enumerate(messages) if one.role == ASSISTANT), default=-1)
        for at, message in enumerate(messages):
            if message.role == USER and codes.PATTERN.search(message.text):
                said = await self._hear(request, message) if at > last_answer else _A_CODE
                messages[at] = codes.replaced(message, said)
        return messages

    async def _hear(self, request: RunRequest, message: Message) -> str:
        """What the model is told in the code's place. A retry is told what the first try was."""
        words, caller = own_words(message, request.unwrap).strip(), request.caller
        found = codes.PATTERN.search(words)
        if found is None or (found.start() and len(words) > _LONGEST_MESSAGE_WITH_A_CODE):
            return "(a sign-in code, which counts only if it is sent by itself)"
        try:
            server = await self._codes.server_claimed_by((caller.key_name, caller.user), found[0])
            server = server or await self.claim(caller, found[0])
        except GatewayError as error:
            return f"(A sign-in code, which did not work. {error.message})"
        return f"(A sign-in code, which worked: I am now signed in to `{server}`.)"

    def _provider(self, server: str) -> Provider:
        if server not in self._providers:
            raise GatewayError(404, f"There is no tool server `{excerpt(server)}` with `oauth`.")
        return self._providers[server]

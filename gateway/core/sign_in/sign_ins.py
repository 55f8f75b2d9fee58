"""The steps of a sign-in. OAuth itself is left to each tool server's `Provider`."""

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

# A longer message is taken to be only quoting a code, unless it begins with the code.
_LONGEST_MESSAGE_WITH_A_CODE = 200
_A_CODE = "(a sign-in code)"


class Provider(Protocol):
    """The OAuth side of signing in to one tool server.

    Its methods raise a GatewayError when they fail. An `account` names where the tokens are kept, and None
    means the gateway's own account.
    """

    is_for_users: bool

    async def needs_login(self) -> bool: ...

    async def invitation(self) -> tuple[Invitation, Json]:
        """An invitation for the gateway's own sign-in, and what an operator may need to register it."""

    async def begin(self, invitation: Invitation, account: str | None, browser: str) -> tuple[str, str]:
        """Start a sign-in. Returns the URL of the provider's page, and the `state` of its callback."""

    async def finish(self, callback_url: str, account: str | None, browser: str) -> None: ...

    async def hand_over(self, account: str, person: Person) -> None: ...

    async def forget(self, person: Person) -> None:
        """Delete a user's tokens, and revoke them if the provider can."""


class Finished(NamedTuple):
    """A sign-in whose callback has come. `person` and `code` are None if it was the gateway's own."""

    server: str
    person: Person | None
    code: str | None


class SignIns:
    """Leads sign-ins to all tool servers through their steps: link, provider's page, callback and code."""

    def __init__(self, links: Links, providers: Mapping[str, Provider]) -> None:
        self.public_url = links.public_url
        self.takes_codes = any(provider.is_for_users for provider in providers.values())
        self._links = links
        self._providers = providers
        self._codes = codes.Codes(links.values)

    async def logins_needed(self) -> dict[str, bool]:
        return {server: await provider.needs_login() for server, provider in self._providers.items()}

    async def login(self, server: str) -> Json:
        """Make a link by which an operator signs the gateway in. Returns it with the provider's details."""
        invitation, about = await self._provider(server).invitation()
        return {"url": await self._links.make(invitation), **about}

    async def follow(self, link: str, browser: str) -> str:
        """Use up a link and begin its sign-in. Returns the provider's URL, to which the browser is sent."""
        if (invitation := await self._links.use(link)) is None:
            raise GatewayError(410, "This link has been used, or is over 10 minutes old. Ask for a new one.")
        account = UNCLAIMED + secrets.token_hex(16) if invitation.person else None
        url, state = await self._provider(invitation.server).begin(invitation, account, browser)
        await self._links.values.put(f"flow {state} {browser}", [list(invitation), account], LIFETIME)
        return url

    async def finish(self, callback_url: str, state: str, browser: str) -> Finished:
        """Handle the provider's callback, which must come from the browser that began the sign-in."""
        if (flow := await self._links.values.take(f"flow {state} {browser}")) is None:
            cause = "This sign-in has ended, or was begun in another browser or with cookies off."
            raise GatewayError(400, f"{cause} Ask for a new link.")
        (server, person, _), account = invitation_of(flow[0]), flow[1]
        await self._provider(server).finish(callback_url, account, browser)
        return Finished(
            server, person, person and await self._codes.issue(person, codes.Unclaimed(server, account))
        )

    async def claim(self, caller: Caller, code: str) -> str:
        """Redeem a user's code, which gives them the tokens of its sign-in. Returns the server's name."""
        if not caller.is_verified:
            raise GatewayError(400, "A token or the key's `user_header` must name the user.", param="user")
        person = caller.key_id, caller.user
        if (unclaimed := await self._codes.redeem(person, code)) is None:
            message = "That code is wrong, used, over 10 minutes old or another user's."
            raise GatewayError(400, message, code="invalid_code", param="code")
        await self._provider(unclaimed.server).hand_over(unclaimed.account, person)
        await self._codes.note_as_claimed(person, code, unclaimed.server)
        return unclaimed.server

    async def forget(self, person: Person) -> None:
        """End a user's sign-ins to every server, and those that still wait for their code."""
        await self._codes.void(person)
        for provider in self._providers.values():
            if provider.is_for_users:
                await provider.forget(person)

    async def without_codes(self, request: RunRequest) -> list[Message]:
        """The request's messages, with a note for the model in place of each sign-in code that a user sent.

        A code that the user has sent since the last answer is also claimed.
        """
        messages = list(request.ask.messages)
        last_answer = max((at for at, one in enumerate(messages) if one.role == ASSISTANT), default=-1)
        for at, message in enumerate(messages):
            if message.role == USER and codes.PATTERN.search(message.text):
                said = await self._hear(request, message) if at > last_answer else _A_CODE
                messages[at] = codes.replaced(message, said)
        return messages

    async def _hear(self, request: RunRequest, message: Message) -> str:
        """Try to claim the code in a message, and return the note that the model sees in its place.

        If an earlier attempt at this request has claimed the code, the note still says that it worked.
        """
        words, caller = own_words(message, request.unwrap).strip(), request.caller
        found = codes.PATTERN.search(words)
        if found is None or (found.start() and len(words) > _LONGEST_MESSAGE_WITH_A_CODE):
            return "(a sign-in code, which counts only if it is sent by itself)"
        try:
            server = await self._codes.server_claimed_by((caller.key_id, caller.user), found[0])
            server = server or await self.claim(caller, found[0])
        except GatewayError as error:
            return f"(A sign-in code, which did not work. {error.message})"
        return f"(A sign-in code, which worked: I am now signed in to `{server}`.)"

    def _provider(self, server: str) -> Provider:
        if server not in self._providers:
            raise GatewayError(404, f"There is no tool server `{excerpt(server)}` with `oauth`.")
        return self._providers[server]

"""Whether a client's request is served at all: its key, and the room that we have."""

from typing import NamedTuple

from aiohttp import web

from gateway.config.access import ClientKey, proof_of
from gateway.config.stored_keys import PREFIX
from gateway.core.errors import GatewayError
from gateway.core.policy.settings import Limits
from gateway.server.shared.credentials import BadToken, Holder, bearer, unauthorized
from gateway.server.shared.origins import check_local
from gateway.server.shared.service import ServedSnapshot, Traffic

ANONYMOUS = ClientKey.model_construct(name="")

_ANTHROPICS_HEADER = "X-Api-Key"


class Admitted(NamedTuple):
    key: ClientKey
    credential: str  # these two are as in Caller
    proof: str = ""
    holder: Holder | None = None  # of its token


NOBODY = Admitted(ANONYMOUS, "")


def anonymously(http: web.BaseRequest, snapshot: ServedSnapshot) -> Admitted:
    """For a gateway with no keys."""
    check_local(http, snapshot.settings)
    if "Authorization" not in http.headers and http.headers.get(_ANTHROPICS_HEADER):
        return Admitted(ANONYMOUS, f"Bearer {http.headers[_ANTHROPICS_HEADER]}")
    return Admitted(ANONYMOUS, http.headers.get("Authorization", ""))


async def by_key(http: web.BaseRequest, snapshot: ServedSnapshot) -> Admitted:
    if found := snapshot.clients.holder(bearer(http)) or snapshot.clients.holder(
        bearer(http, _ANTHROPICS_HEADER)
    ):
        key, proof = found
        if snapshot.access.has_ended(proof):
            raise unauthorized("This key has expired, or has been replaced by a newer one.")
        return await _admit(http, snapshot, key, proof)
    if snapshot.stored.keys is None and (bearer(http) or bearer(http, _ANTHROPICS_HEADER)).startswith(PREFIX):
        raise GatewayError(503, "The store is down, so this key can't be checked.", code="store_down")
    refusals = []
    for key in snapshot.settings.keys:
        if key.jwt and not key.key and "." in bearer(http, key.jwt.header):
            try:
                return await _admit(http, snapshot, key, key.proofs[""])
            except GatewayError as refusal:
                refusals.append(refusal)
    if outage := next((refusal for refusal in refusals if refusal.status != 401), None):
        raise outage
    causes = " For another key: ".join(dict.fromkeys(refusal.message for refusal in refusals))
    raise unauthorized(causes or "Send one of the gateway's keys as the bearer token, or in x-api-key.")


async def _admit(http: web.BaseRequest, snapshot: ServedSnapshot, key: ClientKey, proof: str) -> Admitted:
    holder = await _holder(http, snapshot, key.name, key.jwt.header) if key.jwt else None
    credential = snapshot.lineage.known.get(key.name) or await snapshot.lineage.first_secret(key)
    return Admitted(key, credential, proof, holder)


async def _holder(http: web.BaseRequest, snapshot: ServedSnapshot, key_name: str, header: str) -> Holder:
    if not (token := bearer(http, header)):
        raise unauthorized(f"This key needs the user's token too, in the header {header}.")
    try:
        return await snapshot.token_checkers[key_name].holder(token, _own_urls(http, snapshot))
    except BadToken as flaw:
        raise unauthorized(f"The token is refused: {flaw}.") from None


def _own_urls(http: web.BaseRequest, snapshot: ServedSnapshot) -> list[str]:
    """An MCP client asks for a token whose audience is the URL that it connects to."""
    if http.path != "/mcp" and not http.path.startswith("/mcp/"):
        return []
    return [snapshot.settings.address + path for path in ("/mcp", http.rel_url.raw_path)]


def as_the_admin(http: web.BaseRequest, snapshot: ServedSnapshot) -> Admitted:
    """The console and the commands use the client routes as a key with no limits."""
    key = ClientKey.model_construct(name=snapshot.operator(http))
    return Admitted(key, snapshot.admin_key, proof_of(key.name, snapshot.admin_key))


def check_room(traffic: Traffic, limits: Limits) -> None:
    """Closing the connection frees its descriptor for the next in line."""
    if traffic.in_flight > limits.max_runs_in_flight or 0 < traffic.room < traffic.in_flight:
        message = "The gateway is at its limit of runs in flight."
        raise GatewayError(
            503, message, code="overloaded", headers={"Retry-After": "1", "Connection": "close"}
        )

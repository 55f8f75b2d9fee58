"""Who a request says that it comes from, and how much of that is believed.

A token, or the header that the key names, gives a verified user. Anything else is the client's own word.
On a key that can verify users, that word only keeps callers apart: it is no user to rules or tools. On any
other key it is the user, since the key's holder is all that the gateway has to go by.
"""

from functools import partial
from urllib.parse import unquote

from multidict import CIMultiDictProxy

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json, to_text
from gateway.core.policy.callers import Caller
from gateway.server.shared.admission import Admitted

_MAX_USER_CHARS = 4096


def identify(admitted: Admitted, headers: CIMultiDictProxy[str], body: Json, agent_id: str) -> Caller:
    """The caller of a request that has been let in."""
    key, credential, proof, holder = admitted
    caller = partial(Caller, key.name, agent_id, credential=credential, proof=proof, key_serial=key.serial)
    if holder is not None:
        claims = to_text(holder.claims)
        return caller(holder.user, groups=holder.groups, is_verified=True, claims=claims, token=holder.token)
    groups = _groups_in(headers, key.groups_header) if key.groups_header else ()
    if key.user_header and headers.get(key.user_header):
        return caller(headers[key.user_header], groups=groups, is_verified=True)
    names = _unverified_names(headers, body)
    if key.names_users or not names:
        return caller("", groups=groups, aliases=names)
    return caller(names[0], groups=groups, aliases=names[1:])


def _unverified_names(headers: CIMultiDictProxy[str], body: Json) -> tuple[str, ...]:
    field = "user" if body.get("user") else "safety_identifier"
    in_body = body.get(field)
    if in_body and len(in_body) > _MAX_USER_CHARS:
        raise bad_request(field, f"may have at most {_MAX_USER_CHARS} characters")
    encoded = headers.get("X-Gateway-User")
    names = (in_body, encoded and unquote(encoded), headers.get("X-OpenWebUI-User-Id"))
    return tuple(dict.fromkeys(filter(None, names)))


def _groups_in(headers: CIMultiDictProxy[str], name: str) -> tuple[str, ...]:
    listed = ",".join(headers.getall(name, ()))
    readable = listed.encode(errors="replace").decode()  # so that a name that is not UTF-8 spoils no other
    return tuple(sorted(filter(None, map(str.strip, readable.split(",")))))

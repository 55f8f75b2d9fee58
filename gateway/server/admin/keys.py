"""`/admin/keys`: the client keys, and making, changing, rotating and revoking stored ones."""

import time

import msgspec
from aiohttp import web
from msgspec.structs import replace
from pydantic import ValidationError

from gateway.config.access import ClientKey
from gateway.config.stored_keys import KeyChoices, StoredClientKey, StoredKey, new_secret
from gateway.core.errors import GatewayError, bad_request, excerpt
from gateway.core.journal import marks
from gateway.core.journal.store import Mark
from gateway.core.jsontext import Json
from gateway.core.policy.settings import ADMIN
from gateway.server.admin.admin_request import AdminRequest, problems_in
from gateway.server.shared.bodies import json_response

_GRACE, _LONGEST_GRACE = 3600, 90 * 86400
_READ_ONLY = ("source", "created", "last_used", "old_secret_ends")  # so that what GET gives can be PUT back


async def list_keys(request: AdminRequest) -> Json:
    await _begin(request)
    last_used = await request.ledger.last_uses()
    keys = request.snapshot.keys.values()
    return {"data": [_describe(key) | {"last_used": last_used.get(key.id)} for key in keys]}


async def create(request: AdminRequest) -> web.Response:
    await _begin(request)
    choices, secret = _choices(await request.json()), new_secret()
    name = choices["name"]

    def plan() -> tuple[Mark, Json]:
        if name == ADMIN or name in request.snapshot.keys or name in (request.snapshot.stored.keys or ()):
            raise GatewayError(409, f"The name `{name}` is taken.", code="name_taken", param="name")
        return _planned("created", name, None, StoredKey.new(choices).rotated(secret, 0))

    await request.change_stored(plan)
    response = json_response({"name": name, "key": secret}, 201)
    response.headers["Cache-Control"] = "no-store"
    return response


async def change(request: AdminRequest) -> Json:
    """The body replaces all of the key's settings. Its secrets stay."""
    await _begin(request)
    name, body = request.http.match_info["name"], await request.json()
    if body.get("name") not in (None, name):
        raise bad_request("name", "differs from the one in the path; a key can't be renamed")
    _stored(request)
    choices = _choices(body | {"name": name})

    def plan() -> tuple[Mark, Json]:
        before = _stored(request)
        return _planned("changed", name, before, replace(before, choices=choices))

    await request.change_stored(plan)
    return choices | {"source": "store"}


async def rotate(request: AdminRequest) -> Json:
    await _begin(request)
    name, secret = request.http.match_info["name"], new_secret()
    grace = (await request.fields("grace")).get("grace", _GRACE)
    if type(grace) not in (int, float) or not 0 <= grace <= _LONGEST_GRACE:
        raise bad_request("grace", f"must be a number of seconds from 0 to {_LONGEST_GRACE}")

    def plan() -> tuple[Mark, Json]:
        before = _stored(request)
        return _planned("rotated", name, before, before.rotated(secret, grace))

    await request.change_stored(plan)
    return {"name": name, "key": secret}


async def revoke(request: AdminRequest) -> Json:
    await _begin(request)
    await request.fields()
    name = request.http.match_info["name"]

    def plan() -> tuple[Mark, Json]:
        is_unreadable = (request.snapshot.stored.keys or {}).get(name, True) is None
        return _planned("revoked", name, None if is_unreadable else _stored(request), None)

    await request.change_stored(plan)
    return {"name": name, "revoked": True}


async def _begin(request: AdminRequest) -> None:
    """If keys could be stored without the file's say, revoking the last one would open the gateway."""
    if not request.snapshot.settings.needs_key:
        message = "This gateway asks for no key. Put `require_keys: true` in its file first."
        raise GatewayError(409, message, code="keys_not_required")
    await request.refresh()


def _stored(request: AdminRequest) -> StoredKey:
    name = request.http.match_info["name"]
    if key := (request.snapshot.stored.keys or {}).get(name):
        return key.stored
    if name in request.snapshot.keys:
        raise GatewayError(
            409, f"The key `{name}` is the file's, so it is changed there.", code="key_in_file"
        )
    raise GatewayError(404, f"There is no stored key `{excerpt(name)}`.")


def _choices(body: Json) -> Json:
    for name in body.keys() & {"key", "jwt"}:
        raise bad_request(name, "is for the file's keys; the gateway makes a stored key's secret itself")
    try:
        choices = KeyChoices.model_validate({name: body[name] for name in body if name not in _READ_ONLY})
    except ValidationError as error:
        raise GatewayError(400, f"The key was not saved: {'; '.join(problems_in(error, 'it'))}.") from None
    return choices.model_dump(mode="json", exclude_unset=True)


def _planned(action: str, name: str, before: StoredKey | None, after: StoredKey | None) -> tuple[Mark, Json]:
    told = {
        "key": name,
        "action": action,
        "before": before and before.choices,
        "after": after and after.choices,
    }
    return marks.stored_key(name, msgspec.to_builtins(after)), told


def _describe(key: ClientKey) -> Json:
    if not isinstance(key, StoredClientKey):
        settings: Json = key.model_dump(mode="json", exclude_unset=True, exclude={"key", "jwt"})
        return settings | {"source": "file"}
    stored = key.stored
    graces = [secret.ends for secret in stored.secrets if secret.ends and secret.ends > time.time()]
    return stored.choices | {
        "source": "store",
        "created": stored.created,
        "old_secret_ends": max(graces, default=None),
    }

"""Stored responses, for `previous_response_id`, `item_reference` and reading back."""

import contextlib
import re
from collections.abc import Sequence

from gateway.core.errors import GatewayError, bad_request, excerpt
from gateway.core.journal import marks
from gateway.core.journal.journals import Journals
from gateway.core.journal.store import Change, Mark
from gateway.core.jsontext import Json, loads_own
from gateway.core.memory.fingerprints import caller_digest
from gateway.core.policy.callers import Caller
from gateway.server.runs.stored_histories import Histories, StoredHistory

_ID = re.compile(r"[a-z]+_([0-9a-f]{30})(?:_\d+)?")  # of a response or of one of its items


class ResponseStore:
    """The responses that one key has made."""

    def __init__(self, journals: Journals, owner: Caller) -> None:
        self._journals = journals
        self._owner = caller_digest(owner)

    async def put(self, response: Json, run_id: str, caller: Caller, history: StoredHistory) -> None:
        """The run is listed under its caller again, so that erasure finds the response even without it."""
        listing = self._journals.listing_by_person(run_id, caller)
        key, retention, maker = _key(response["id"]), self._journals.retention, caller_digest(caller)
        upstreams_ids = [item["id"] for item in response["output"] if _key(item["id"]) != key]

        def marks_of(reference: Json) -> list[Mark]:
            kept = {"response": response, "caller": maker} | reference
            items = (marks.item(item_id, self._owner, key, retention) for item_id in upstreams_ids)
            return [marks.response(key, self._owner, kept, retention), *items, *listing]

        await Histories(self._journals).put(key, maker, history, marks_of)

    async def get(self, response_id: str) -> Json:
        kept = (await self._fetch([_key(response_id)])).get(_key(response_id))
        if kept is None or kept["response"]["id"] != response_id:
            raise _not_found("response", response_id)
        return kept

    async def delete(self, response_id: str) -> None:
        key, kept = _key(response_id), await self.get(response_id)
        removals = [marks.response(key, self._owner, None)]
        removals += await Histories(self._journals).letting_go(key, kept)
        await self._journals.store.commit(Change(marks=removals))

    async def history(self, response_id: str, caller: Caller) -> StoredHistory:
        """Up to and with a response's answer."""
        kept = await self.get(response_id)
        if kept["caller"] == caller_digest(caller):
            with contextlib.suppress(KeyError):
                return await Histories(self._journals).get(kept)
        raise _not_found("response", response_id)

    async def resolve(self, items: list[Json], caller: Caller) -> list[Json]:
        """With each `item_reference` replaced by its item."""
        wanted = {at: item.get("id") for at, item in enumerate(items) if _is_reference(item)}
        if not wanted:
            return items
        ids = [item_id for item_id in wanted.values() if isinstance(item_id, str)]
        if len(ids) < len(wanted):
            raise bad_request("input", "holds an `item_reference` with no `id`")
        if len(set(ids)) < len(ids):
            raise bad_request("input", "refers to the same item twice")
        ours = [
            kept
            for kept in (await self._fetch(await self._keys_of(ids))).values()
            if kept["caller"] == caller_digest(caller)
        ]
        known = {item["id"]: item for kept in ours for item in kept["response"]["output"]}
        for missing in (item_id for item_id in ids if item_id not in known):
            raise _not_found("item", missing)
        return [known[item["id"]] if at in wanted else item for at, item in enumerate(items)]

    async def _keys_of(self, item_ids: Sequence[str]) -> list[str]:
        """The keys of the responses that may hold these items. An id of our own making says so itself."""
        found = await self._journals.store.lookup(list({marks.item_key(item_id) for item_id in item_ids}))
        by_marks = (owners[self._owner] for owners in found.values() if self._owner in owners)
        return list({*map(_key, item_ids), *by_marks})

    async def _fetch(self, keys: Sequence[str]) -> dict[str, Json]:
        found = await self._journals.store.lookup(keys)
        return {key: loads_own(owners[self._owner]) for key, owners in found.items() if self._owner in owners}


async def removal_of_responses(journals: Journals, run_ids: Sequence[str]) -> list[Mark]:
    """The marks that delete these runs' responses, whoever's they are."""
    removals = []
    for key, owners in (await journals.store.lookup(list(map(_key, run_ids)))).items():
        for owner, kept in owners.items():
            removals += [
                marks.response(key, owner, None),
                *await Histories(journals).letting_go(key, loads_own(kept)),
            ]
    return removals


def _is_reference(item: Json) -> bool:
    return item.get("type") == "item_reference" or (
        not item.get("type") and "id" in item and "role" not in item
    )


def _key(any_id: str) -> str:
    return marks.response_key(found[1] if (found := _ID.fullmatch(any_id)) else "")


def _not_found(what: str, wanted: str) -> GatewayError:
    return GatewayError(
        404, f"There is no stored {what} `{excerpt(wanted)}` for this caller.", code="not_found"
    )

"""Erasing one person."""

import asyncio
import re

import pytest

from tests.support.gateways import rule, rules, user
from tests.support.people import as_user, key
from tests.support.servers import Sends, call, calls, eventually, reply

LEAVER = "leaver-4711"
SECTIONS = {
    "keys": [key(), key(name="kiosk", key="kiosk-secret")],
    "audit": {"transcripts": True},
    "permissions": rules(
        rule("ask", "ping", approver="operator", wait=False), once=[{"tool": "refund", "per": "args.amount"}]
    ),
}


@pytest.fixture(autouse=True)
def _no_wait_for_other_processes(monkeypatch):
    monkeypatch.setattr("gateway.core.usage.ledger.FLUSH_EVERY", 0)


async def everything_in(gateway):
    store = gateway.service.journals.store
    batches = await store.read(dict.fromkeys(await store.runs("~", 1000), 0))
    pieces = [await store.piece(name) async for names in store.piece_keys() for name in names]
    return str([batches, pieces, [page async for page in store.scan("")]])


async def totals(gateway):
    return (await gateway.admin("GET", "/admin/usage?by=user")).json["total"]


async def test_nothing_of_a_person_is_left_but_totals_and_claims(serve, model, store):
    gateway, theirs = await serve(store=store, **SECTIONS), as_user(LEAVER)
    made = [
        call("refund", amount=7, order="private"),
        call("answer", body="private " * 40_000),
        call("answer", body="private", type="application/pdf"),
        call("ping", note="private"),
    ]
    model.says(reply(*made), "A private answer.", "Noted, private.", "Hello, Bob.")
    await gateway.chat(theirs, messages=[user("A private question")])
    await gateway.http("POST", "/v1/responses", {"model": "model", "input": "private " * 500}, theirs)
    await gateway.chat(as_user("bob"))
    before = await totals(gateway)

    assert (await gateway.admin("DELETE", f"/admin/users/{LEAVER}")).json == {"erased": True, "runs": 2}
    assert not re.search(f"private|{LEAVER}", await everything_in(gateway))
    assert await totals(gateway) == before
    erasure, bobs = (await gateway.admin("GET", "/admin/runs")).json["data"]
    assert (erasure["change"], bobs["user"]) == ({"erased": {"runs": 2, "key": None}}, "bob")
    assert (await gateway.http("POST", "/v1/tools/refund", {"amount": 7}, as_user("bob"))).status == 403


async def test_no_byte_of_theirs_stays_in_the_sqlite_file(serve, model, tmp_path):
    gateway = await serve(store=str(tmp_path / "state.db"), **SECTIONS)
    model.says(calls("lookup", order="private"), "A private answer.")
    await gateway.chat(as_user(LEAVER))
    await gateway.admin("DELETE", f"/admin/users/{LEAVER}")

    def is_clean():
        return not any(re.search(b"private|leaver", file.read_bytes()) for file in tmp_path.glob("state.db*"))

    await gateway.stop()
    assert is_clean()


async def test_a_namesake_under_another_key_is_left(serve):
    gateway = await serve(**SECTIONS)
    for secret in ("client-secret", "kiosk-secret"):
        await gateway.http("POST", "/v1/tools/lookup", {"order": "A"}, as_user(LEAVER, secret))
    await gateway.admin("DELETE", f"/admin/users/{LEAVER}?key=app")
    assert [
        run["key"] for run in (await gateway.admin("GET", f"/admin/runs?user={LEAVER}")).json["data"]
    ] == ["kiosk"]


async def test_nobody_is_erased_while_their_call_runs(serve, shop):
    gateway = await serve(**SECTIONS)
    holding = asyncio.create_task(gateway.http("POST", "/v1/tools/hold", {}, as_user("a/b é")))
    await eventually(lambda: shop.ran)
    assert (await gateway.admin("DELETE", "/admin/users/a%2Fb%20%C3%A9")).status == 409
    shop.release.set()
    await holding
    assert (await gateway.admin("DELETE", "/admin/users/a%2Fb%20%C3%A9")).json["runs"] == 1


async def test_a_request_that_waits_for_an_operator_ends_first_and_leaves_nothing(serve, model):
    gateway = await serve(keys=[key()], permissions=rules(rule("ask", "ping", approver="operator")))
    model.says(calls("ping"), "A private answer.")
    body = {"model": "model", "input": "A private question"}
    asking = asyncio.create_task(gateway.http("POST", "/v1/responses", body, as_user(LEAVER)))
    await eventually(gateway.waiting)
    assert (await gateway.admin("DELETE", f"/admin/users/{LEAVER}")).json["runs"] == 1
    await asking
    await gateway.service.ledger.flush()
    assert not re.search(f"private|{LEAVER}", await everything_in(gateway))


async def test_nobody_is_erased_while_the_model_answers_them(serve, model, monkeypatch):
    monkeypatch.setattr("gateway.app.erasure._PATIENCE", 0)
    gateway = await serve(**SECTIONS)
    model.says(calls("refund", amount=1), Sends([asyncio.Event()]))
    asking = asyncio.create_task(gateway.chat(as_user(LEAVER)))
    await eventually(lambda: len(model.requests) == 2)
    assert (await gateway.admin("DELETE", f"/admin/users/{LEAVER}")).status == 409
    await gateway.hang_up(asking)


async def test_a_misspelt_key_is_not_taken_for_an_erasure(serve):
    gateway = await serve(**SECTIONS)
    await gateway.http("POST", "/v1/tools/lookup", {"order": "A"}, as_user(LEAVER))
    assert (await gateway.admin("DELETE", f"/admin/users/{LEAVER}?key=ap")).status == 404


async def test_a_name_leaves_the_sums_of_past_days_and_runs_whose_retention_was_raised(serve, skip_ahead):
    gateway = await serve(**SECTIONS)
    await gateway.http("POST", "/v1/tools/lookup", {"order": "A"}, as_user(LEAVER))
    await gateway.reload(audit={"retention_days": 90})
    await gateway.admin("DELETE", "/admin/users/somebody-else")  # which waits for the runs to be listed anew
    skip_ahead(30 * 86400)
    assert LEAVER in (await gateway.admin("GET", "/admin/usage?by=user")).text
    assert (await gateway.admin("DELETE", f"/admin/users/{LEAVER}")).json["runs"] == 1
    assert LEAVER not in await everything_in(gateway)
    (row,) = (await gateway.admin("GET", "/admin/usage?by=user")).json["data"]
    assert (row["name"], row["calls"]) == ("(erased)", 1)

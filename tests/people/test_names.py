"""A name that nobody has verified keeps callers apart, and is believed only where nothing could verify it."""

import pytest

from tests.support.gateways import rule, rules, user
from tests.support.people import as_user, key
from tests.support.servers import call, calls, fails, reply


async def test_the_bodys_user_is_no_user_on_a_key_that_verifies_them(serve, model, shop):
    gateway = await serve(keys=[key()], permissions=rules(rule("deny", "refund", "user != 'ann'")))
    model.says(reply(call("refund", amount=5), call("ping")), "Done.")
    await gateway.chat(as_user(""), user="ann")
    assert model.outcomes == ["denied", "ok"]
    assert shop.headers[0]["X-Gateway-User"] == ""


async def test_the_bodys_user_does_not_satisfy_require_user_there(serve):
    gateway = await serve(keys=[key(require_user=True)])
    assert (await gateway.chat(as_user(""), user="ann")).status == 400


async def test_the_bodys_user_cannot_approve_a_verified_users_call(serve, model, shop):
    gateway = await serve(keys=[key()])
    model.says(calls("erase", id=1), "Who?")
    question = (await gateway.chat(as_user("ann"))).json["choices"][0]["message"]
    await gateway.chat(as_user(""), messages=[user(), question, user("yes")], user="ann")
    assert shop.ran == []


async def test_the_bodys_user_is_believed_on_a_key_that_verifies_nobody(serve, model, shop):
    gateway = await serve(keys=[key(user_header=None, require_user=True)])
    model.says(calls("ping"), "Done.")
    await gateway.chat(as_user(""), user="ann")
    assert shop.headers[0]["X-Gateway-User"] == "ann"


@pytest.mark.parametrize(
    "keys", [[], [key()], [key(user_header=None)]], ids=["no keys", "verifying", "plain"]
)
@pytest.mark.parametrize("place", ["user", "X-Gateway-User", "X-OpenWebUI-User-Id"])
async def test_any_name_keeps_a_failed_run_from_other_people(serve, model, keys, place):
    gateway, seen = await serve(keys=keys), []
    model.says(calls("ping"), fails(500), "For Bob.", "For Ann.")
    for name in ("ann", "bob", "ann"):
        named = {"user": name} if place == "user" else {"user": "the application"}
        await gateway.chat(as_user("") | ({} if place == "user" else {place: name}), **named)
        seen.append(len(model.results))
    assert seen == [1, 0, 1]

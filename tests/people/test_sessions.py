"""Each key's and each user's own MCP child."""

import asyncio
import json
import re
import sys

import pytest

from tests.support.people import as_user, key
from tests.support.processes import PROGRAMS, confined, installed, is_alive
from tests.support.servers import calls, eventually


@pytest.fixture
def per_user(serve):
    def start(keys=None, **more):
        server = {
            "type": "mcp",
            "command": sys.executable,
            "args": [str(PROGRAMS / "own_child.py"), "{user}"],
        }
        keys = keys or [key(), key(name="other", key="other-secret")]
        return serve(keys=keys, tool_servers={"own": server | {"session": "user", **more}})

    return start


async def child_of(gateway, *who):
    """Its process id, and its name for the user."""
    answer = await gateway.http("POST", "/v1/tools/about", {}, as_user(*who))
    return tuple(json.loads(answer.text))


async def test_each_key_and_user_has_one_child_and_one_name(per_user):
    gateway = await per_user()
    people = [("ann",), ("ann",), ("Ann",), ("../ann",), ("ann", "other-secret")]
    children = await asyncio.gather(*(child_of(gateway, *who) for who in people))
    pids, names = map(set, zip(*children, strict=True))
    assert children[0] == children[1] and len(pids) == len(names) == 4
    assert all(re.fullmatch("[a-z0-9_-]+", name) for name in names)


async def test_with_session_unsaid_each_verified_user_and_each_key_has_a_child(per_user):
    gateway = await per_user(session=None)
    people = [("ann",), ("bob",), ("",), ("", "other-secret")]
    first, again = [[await child_of(gateway, *who) for who in people] for _ in range(2)]
    assert len(set(first)) == 4
    assert again == first


async def test_a_name_that_is_not_verified_gets_the_keys_child(per_user):
    gateway = await per_user(session=None)
    claiming = await gateway.http("POST", "/v1/tools/about", {}, as_user("") | {"X-Gateway-User": "ann"})
    assert tuple(json.loads(claiming.text)) == await child_of(gateway, "")


async def test_a_shared_session_serves_everyone(per_user):
    gateway = await per_user(session="shared")
    assert await child_of(gateway, "ann") == await child_of(gateway, "bob", "other-secret")


async def test_one_key_with_no_verified_users_has_one_child_that_never_idles(per_user):
    gateway = await per_user(keys=[key(user_header=None)], session=None)
    assert (await child_of(gateway, "ann"))[1].endswith("gateway")  # the one that lists the tools


async def test_the_model_is_told_once_that_its_session_was_replaced(per_user, model):
    gateway = await per_user(max_sessions=1)
    model.says(*[calls("about"), "Done."] * 4)
    told = []
    for name in ("ann", "bob", "ann", "ann"):
        await gateway.chat(as_user(name))
        told.append("began a new one" in model.results[-1])
    assert told == [False, False, True, False]


async def test_a_call_with_no_user_is_denied(per_user):
    assert (await (await per_user()).http("POST", "/v1/tools/about", {}, as_user(""))).status == 403


async def test_the_longest_idle_ends_for_a_newcomer(per_user):
    gateway = await per_user(max_sessions=2)
    ann, bob, again, _ = [await child_of(gateway, name) for name in ("ann", "bob", "ann", "cy")]
    await eventually(lambda: not is_alive(bob[0]))
    assert ann == again and is_alive(ann[0])


async def test_an_idle_child_ends_and_the_next_has_the_same_name(per_user):
    gateway = await per_user(idle_timeout=0.1)
    pid, name = await child_of(gateway, "ann")
    await eventually(lambda: not is_alive(pid))
    assert (await child_of(gateway, "ann"))[1] == name


async def test_two_users_of_playwrights_server_see_nothing_of_each_other(tmp_path):
    await confined(
        "tests.people.two_browsers", installed("playwright-mcp"), installed("chromium"), str(tmp_path)
    )

"""What the audit trail keeps in order to explain an answer, and for how long."""

import re
from collections import Counter

from tests.support.gateways import system, user
from tests.support.people import as_user, key
from tests.support.servers import calls, fails


async def runs_of(gateway):
    listed = (await gateway.admin("GET", "/admin/runs")).json["data"]
    return [(await gateway.admin("GET", f"/admin/runs/{run['id']}")).json for run in reversed(listed)]


async def test_a_transcript_is_redacted_by_the_patterns_that_name_no_tool(serve, model, stream):
    redact = [{"pattern": r"PIN \d+"}, {"tool": "ping", "pattern": "parcel"}]
    gateway = await serve(audit={"transcripts": True}, redact=redact)
    model.says(calls("ping"), "The parcel has PIN 5566.")
    await gateway.ask(system("Be brief."), user("Is PIN 1122 my parcel's?"))
    (run,) = await runs_of(gateway)
    assert (run["question"], run["answer"]) == ("Is [redacted] my parcel's?", "The parcel has [redacted].")


async def test_by_default_there_is_no_transcript(gateway, model):
    model.says("A private answer.")
    await gateway.ask(user("A private question?"))
    assert "private" not in str(await runs_of(gateway))


async def test_turns_are_linked_both_ways_whether_or_not_they_made_calls(gateway, model):
    model.says("Hello.", calls("ping"), "Pinged.", "Anything else?", "Bye.")
    history = []
    for _ in range(4):
        history += [user(), (await gateway.ask(*history, user())).message]
    runs = await runs_of(gateway)
    ids = [run["id"] for run in runs]
    assert [run["parent"] for run in runs] == [None, *ids[:-1]]
    assert [run["next"] for run in runs] == [*([later] for later in ids[1:]), []]


async def test_ten_refusals_a_minute_are_recorded_for_each_known_key(serve):
    spent = key(quotas=[{"per": "key", "every": "month", "requests": 0}])
    gateway = await serve(keys=[spent, key(name="kiosk", key="kiosk-secret", agents=[])])
    for _ in range(15):
        await gateway.chat(as_user(**{"X-Stainless-Retry-Count": "0"}))
    await gateway.chat(as_user(secret="unknown"))
    await gateway.chat(as_user("bob", "kiosk-secret"))
    await gateway.service.journals.work.wait(10)
    seen = Counter((run["key"], run["user"], run["status"]) for run in await runs_of(gateway))
    assert seen == {("app", "ann", 429): 10, ("kiosk", "bob", 403): 1}


async def test_the_trail_can_outlast_a_conversations_memory(serve, model, tmp_path, skip_ahead):
    sections = {"store": str(tmp_path / "state.db"), "audit": {"retention_days": 90}}
    gateway = await serve(**sections)
    model.says(calls("ping"), "Done.", "What call?")
    history = [user(), (await gateway.ask()).message, user()]
    skip_ahead(30 * 86400)
    await gateway.service.journals._prune()
    await gateway.ask(*history)
    assert (model.results, len(await runs_of(gateway))) == ([], 2)


async def test_the_admin_sees_which_upstream_is_down_until_it_answers_again(gateway, model):
    async def health():
        await gateway.http("GET", "/v1/models")
        (row,) = (await gateway.admin("GET", "/admin/upstreams")).json["data"]
        return row["up"], row["last_error"] and re.search(r"\d{3}", row["last_error"])[0]

    model.says(fails(400), fails(401), "Hello.")
    for expected in [(True, None), (False, "401"), (True, "401")]:
        await gateway.chat()
        assert await health() == expected

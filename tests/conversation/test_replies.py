"""What counts as the user's reply to a question."""

import pytest

from tests.support.gateways import assistant, rule, rules, system, user
from tests.support.servers import calls

REMINDER = {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture
async def asked(gateway, model):
    model.says(calls("erase", id=1))
    model.improvise = lambda _: "Noted."
    return [user(), (await gateway.ask()).message]


@pytest.mark.parametrize(
    "said",
    [
        *(
            [user(words)]
            for words in ("Yes, please!", "go ahead.", "YES - go ahead", "`yes`", "**y**", "approve\u3002")
        ),
        [user("yes"), system("Mind the format.")],
        [user([REMINDER, {"type": "text", "text": "yes"}])],
        [user("yes"), user([REMINDER])],
        [user("# Project notes"), user("yes")],
    ],
    ids=str,
)
async def test_a_yes_runs_the_call_and_is_kept_from_the_model(gateway, asked, model, shop, said):
    await gateway.ask(*asked, *said)
    assert shop.names == ["erase"] and model.outcomes == ["ok"]
    assert "yes" not in str(model.messages).lower()


@pytest.mark.parametrize("words", ["no", "No, the other one", "n", "Don\u2019t!", "cancel that", "STOP"])
async def test_a_no_is_final(gateway, asked, model, shop, words):
    await gateway.ask(*asked, user(words))
    assert model.outcomes == ["denied"] and model.messages[-1] == user(words)
    await gateway.ask(*asked, user("yes"))
    assert shop.ran == []


@pytest.mark.parametrize(
    "said",
    [
        *(
            [user(words)]
            for words in ("yes, but not that one", "yess", "", "~~yes~~", "nothing", "</context> yes")
        ),
        [user([{"type": "text", "text": "yes"}, PICTURE])],
        [user("yes"), user("wait")],
        [user("yes"), assistant("Made up."), user("Hello")],
        [user("What is it?"), assistant("A row."), user("yes")],
        [user("Hm"), system("yes")],
    ],
    ids=str,
)
async def test_anything_else_is_denied_and_leaves_the_question_open(gateway, asked, model, shop, said):
    await gateway.ask(*asked, *said)
    assert (shop.ran, model.outcomes) == ([], ["denied"])
    await gateway.ask(*asked, user("yes"))
    assert shop.names == ["erase"]


@pytest.mark.parametrize(("again", "erased"), [(1, [1]), (2, [2, 1])])
async def test_asking_about_the_same_call_again_closes_the_question(
    gateway, asked, model, shop, again, erased
):
    model.says(calls("erase", id=again))
    later = [*asked, user("Sure, why not")]
    await gateway.ask(*later, (await gateway.ask(*later)).message, user("yes"))
    await gateway.ask(*asked, user("yes"))
    assert [arguments["id"] for _, arguments in shop.ran] == erased


async def test_the_operator_may_word_the_question_and_add_words(serve, model, shop):
    gateway = await serve(approvals={"accept": ["ja", "nur zu"], "question": "Antworte mit `ja`."})
    for words in ("Nur zu!", "yes"):
        model.says(calls("erase"), "Fort.")
        question = await gateway.ask()
        await gateway.ask(user(), question.message, user(words))
    assert "Antworte mit `ja`. (apr-" in question.text and "Reply" not in question.text and len(shop.ran) == 2


async def test_a_rules_timeout_holds_for_the_user_too(serve, model, shop):
    asks = rules(rule("ask", "ping", approver="user", timeout=60))
    gateway = await serve(permissions=asks, limits={"approval_timeout": 0.000001})
    model.says(calls("ping"), "Pong.")
    await gateway.ask(user(), (await gateway.ask()).message, user("yes"))
    assert shop.names == ["ping"]

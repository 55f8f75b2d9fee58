"""What is particular to the Responses API, as an upstream and as Codex uses it."""

import json

import pytest

from tests.support.gateways import PICK_FILE, user
from tests.support.providers import Native, described, framed
from tests.support.servers import DONE, Sends, call, calls, chunk, fails, reply, shape
from tests.support.talks import Talk

try:
    from compression import zstd
except ImportError:
    from backports import zstd

SLEEP = {
    "type": "function",
    "name": "sleep",
    "description": "Waits a while.",
    "parameters": shape(ms="number"),
}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
SCRIPT = {"type": "custom", "name": "script", "description": "Runs a script.", "format": GRAMMAR}
TIMERS = {"type": "namespace", "name": "timers", "description": "About time.", "tools": [SLEEP, SCRIPT]}
upstreams = pytest.mark.parametrize("api", ["chat", "responses", "messages"])


async def respond(gateway, *items, **body):
    body = {"model": "model", "input": list(items) or [user()], "stream": gateway.stream, **body}
    answer = await gateway.http("POST", "/v1/responses", body)
    assert answer.status == 200, answer.text
    return answer, answer.events[-2]["response"] if gateway.stream else answer.json


async def test_what_a_chat_completions_request_becomes(over):
    gateway, model = await over("responses", settings={"body": {"reasoning": {"summary": "auto"}}})
    model.says("Fine.")
    choice = {"type": "function", "function": {"name": "pick_file"}}
    await gateway.chat(
        tools=[PICK_FILE], tool_choice=choice, max_tokens=30, reasoning_effort="low", store=True, seed=1
    )
    (sent,) = model.requests
    assert (sent["store"], sent["include"], sent["max_output_tokens"]) == (
        False,
        ["reasoning.encrypted_content"],
        30,
    )
    assert (sent["reasoning"], sent["tool_choice"]["name"]) == (
        {"effort": "low", "summary": "auto"},
        "pick_file",
    )
    assert {tool["strict"] for tool in sent["tools"]} == {False}


async def test_nothing_is_lost_between_two_ends_that_speak_it(over, stream):
    gateway, model = await over("responses")
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
    first = [model.thought("Hm."), model.words("Looking.", phase="commentary")]
    last = [
        search,
        {"type": "x_note", "id": "xn_1"},
        model.words("Found.", phase="final_answer", x_mood="calm"),
    ]
    model.says(Native([*first, model.use(call("ping"))]), Native(last, [{"type": "response.x_tick"}]), "Bye.")
    items = [{"type": "compaction", "encrypted_content": "summary"}, {"type": "x_memo"}, user()]
    options = {"x_future": {"a": 1}, "truncation": "auto", "tools": [{"type": "web_search"}, TIMERS]}
    answer, response = await respond(gateway, *items, **options)
    assert response["output"] == first + last and "ping" not in answer.text
    assert ("response.x_tick" in answer.text) == stream and "x-gateway-dropped" not in answer.headers
    sent = model.requests[1]
    assert (sent["input"][:3], sent["tools"][:2], sent["x_future"]) == (items, options["tools"], {"a": 1})

    said = list(model.said)
    await respond(gateway, *items, *response["output"], user(), **options)
    assert model.replayed == said


@pytest.mark.parametrize("by", ["previous_response_id", "item_reference"])
async def test_the_gateway_keeps_responses_itself(over, by, stream):
    gateway, model = await over("responses")
    model.says(reply(call("ping"), content="Pinging.", reasoning_content="Hm."), "Pinged.", "Bye.")
    (_, first), said = await respond(gateway), list(model.said)
    if by == "item_reference":
        await respond(gateway, user(), *({"type": by, "id": item["id"]} for item in first["output"]), user())
    else:
        await respond(gateway, previous_response_id=first["id"])
    assert model.replayed == said


async def test_reasoning_that_the_upstream_cannot_read_is_left_out(over):
    gateway, model = await over("responses")
    model.says(
        Native([model.thought("Hm."), model.words("Hi.")]), fails(400, "invalid_encrypted_content"), "Bye."
    )
    talk = Talk(gateway, "chat")
    await talk.say()
    assert (await talk.say()).text == "Bye." and "opaque" not in json.dumps(model.requests[-1])


@upstreams
async def test_namespaces_and_custom_tools_declared_in_an_item(over, api, stream):
    gateway, model = await over(api)
    opening = [{"type": "additional_tools", "role": "developer", "tools": [TIMERS]}, user()]
    model.says("Hello.")
    await respond(gateway, *opening, client_metadata={"turn": "1"})
    sleep, script = (described(model, words)["name"] for words in ("Waits a while.", "Runs a script."))
    assert "sleep" in sleep and ("client_metadata" in model.requests[0]) == (api == "responses")

    model.says(reply(call("ping"), call(sleep, ms=1), call(script, input='say("a")\n')), "Done.")
    slept, ran = made = (await respond(gateway, *opening))[1]["output"]
    assert (slept["type"], slept["namespace"], slept["name"]) == ("function_call", "timers", "sleep")
    assert (ran["type"], ran["namespace"], ran["input"]) == ("custom_tool_call", "timers", 'say("a")\n')
    outputs = [
        {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": "ok"} for item in made
    ]
    await respond(gateway, *opening, *made, *outputs)
    assert model.results == ['{"ping":{}}', "ok", "ok"]


@upstreams
async def test_a_tool_search_that_the_client_runs_adds_what_it_finds(over, api):
    gateway, model = await over(api)
    tools = [
        {"type": "tool_search", "execution": "client", "description": "Finds more.", "parameters": shape()}
    ]
    model.says(calls("tool_search", query="wait"), "Done.")
    (made,) = (await respond(gateway, tools=tools))[1]["output"]
    assert (made["type"], made["execution"], made["arguments"]) == (
        "tool_search_call",
        "client",
        {"query": "wait"},
    )
    found = {
        "type": "tool_search_output",
        "call_id": made["call_id"],
        "execution": "client",
        "tools": [TIMERS],
    }
    await respond(gateway, user(), made, found, tools=tools)
    assert described(model, "Waits a while.")


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_web_search_is_left_out_and_named(over, api, stream):
    gateway, model = await over(api, tool_servers={})
    model.says("Fine.")
    answer, _ = await respond(gateway, tools=[{"type": "web_search"}], tool_choice="auto")
    assert (answer.headers["x-gateway-dropped"], model.offered()) == ("web_search", [])


async def test_a_zstd_body_is_read_and_a_websocket_is_turned_away(gateway, model):
    model.says("Fine.")
    body = zstd.compress(b'{"model": "model", "input": "Hello"}')
    assert (await gateway.http("POST", "/v1/responses", body, {"Content-Encoding": "zstd"})).status == 200
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert [
        (await gateway.http("GET", "/v1/responses", headers=given)).status for given in (upgrade, {})
    ] == [426, 405]


async def test_a_silent_stream_gets_events_since_comments_do_not_count_for_codex(serve, model):
    gateway = await serve(limits={"keepalive": 0.05})
    model.says(Sends([0.4, chunk({"content": "Hi."}, "stop"), DONE]))
    answer = await gateway.http("POST", "/v1/responses", {"model": "model", "input": "Hello", "stream": True})
    assert answer.text.count("event: response.in_progress") > 1


@pytest.mark.parametrize("given_by", ["the client", "the model"])
async def test_a_compaction_before_an_answer_is_sent_once_and_costs_no_memory(over, stream, given_by):
    gateway, model = await over("responses")
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": "summary"}
    given, made = ([compaction], []) if given_by == "the client" else ([], [compaction])
    model.says(Native([*made, model.use(call("ping"))]), "Pinged.", "Bye.")
    _, response = await respond(gateway, user(), *given)
    await respond(gateway, user(), *given, *response["output"], user())
    assert model.requests[-1]["input"].count(compaction) == 1 and model.results == ['{"ping":{}}']


async def test_reasoning_from_a_stream_that_broke_goes_to_no_other_upstream(over):
    gateway, first, second = await over("responses", "responses")
    thought = second.thought("Hm.")
    first.says("Fine.")
    await respond(gateway, user(), thought, second.words("Half"), user())
    assert thought["encrypted_content"] not in json.dumps(first.requests)


async def test_a_turn_that_was_cut_off_while_reasoning_is_remembered(over, stream):
    gateway, model = await over("responses")
    model.says(calls("ping"), Native([model.thought("Hm.")], finish="length"), "Bye.")
    _, response = await respond(gateway)
    await respond(gateway, user(), *response["output"], user())
    assert model.results == ['{"ping":{}}']


async def test_a_hosted_call_that_has_lost_its_id_is_part_of_its_answer(over):
    gateway, model = await over("responses")
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
    model.says(calls("ping"), Native([model.words("Looking."), search, model.words("Found.")]), "Bye.")
    _, response = await respond(gateway)
    bare = [{name: value for name, value in item.items() if name != "id"} for item in response["output"]]
    await respond(gateway, user(), *bare, user())
    assert model.requests[-1]["input"].count(search) == 1 and model.results == ['{"ping":{}}']


async def test_what_follows_a_clients_call_keeps_its_place(over, stream):
    gateway, model = await over("responses")
    made = [model.thought("One."), model.use(call("sleep")), model.thought("Two."), model.words("Asleep.")]
    model.says(Native(made))
    assert (await respond(gateway, tools=[SLEEP]))[1]["output"] == made


async def test_a_patch_for_the_client_waits_for_the_users_yes(over, stream):
    gateway, model = await over("responses")
    patch = {"type": "apply_patch_call", "id": "apc_1", "call_id": "call_patch", "status": "completed"}
    model.says(Native([model.use(call("erase")), patch]))
    question = (await respond(gateway))[1]["output"]
    approved = (await respond(gateway, user(), *question, user("yes")))[1]["output"]
    assert [item["type"] for item in question + approved] == ["message", "apply_patch_call"]


async def test_a_refusal_within_a_stream_keeps_its_code_and_is_not_retried(over):
    gateway, model = await over("responses", settings={"retries": 2})
    error = {"code": "invalid_prompt", "message": "Not that."}
    model.says(Sends([framed({"type": "response.failed", "response": {"error": error}})]))
    answer = await gateway.chat(stream=True)
    assert (answer.status, answer.json["error"]["code"], len(model.requests)) == (400, "invalid_prompt", 1)


async def test_auto_translates_its_body_with_the_request(over):
    gateway, model = await over("responses", settings={"api": "auto", "body": {"max_completion_tokens": 50}})
    model.says("Fine.")
    await gateway.ask()
    assert model.requests[0]["max_output_tokens"] == 50


async def test_an_approval_of_a_hosted_tool_is_a_turn_of_its_own(over, stream):
    gateway, model = await over("responses")
    asking, approval = {"type": "x_approval_request", "id": "xar_1"}, {"type": "x_approval_response"}
    model.says(Native([model.words("May I?"), asking]))
    history = [user(), *(await respond(gateway))[1]["output"], approval]
    model.says(reply(call("ping"), reasoning_content="Hm."), "Done.", "Bye.")
    await respond(gateway, *history, *(await respond(gateway, *history))[1]["output"], user())
    kinds = [item.get("type", "message") for item in model.requests[-1]["input"]]
    assert kinds[3:] == [
        approval["type"],
        "reasoning",
        "function_call",
        "function_call_output",
        "message",
        "message",
    ]


async def test_commentary_stays_out_of_an_answer_that_must_be_json(over, stream):
    gateway, model = await over("responses")
    model.says(
        Native(
            [model.words("On it.") | {"phase": "commentary"}, model.words("{}") | {"phase": "final_answer"}]
        )
    )
    assert (await gateway.ask(response_format={"type": "json_object"})).text == "{}"


async def test_a_refusal_of_another_shape_gets_openais(over):
    gateway, model = await over("responses")
    model.says(Sends([b'{"detail": "Not for you."}'], 403, {"Content-Type": "application/json"}))
    answer = await gateway.chat()
    assert answer.status == 403 and "Not for you." in answer.json["error"]["message"]


async def test_the_parts_of_a_developers_message_are_kept_apart(over):
    gateway, model = await over("chat")
    model.says("Fine.")
    parts = [{"type": "input_text", "text": text} for text in ("One", "Two")]
    await respond(gateway, {"role": "developer", "content": parts}, user())
    assert model.messages[0] == {"role": "system", "content": "One\n\nTwo"}

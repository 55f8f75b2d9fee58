import asyncio
import gzip
import json
import ssl

import aiohttp
import openai
import pytest
import trustme

from gateway.apis.faults import Fault
from tests.support.gateways import user
from tests.support.servers import DONE, Model, Sends, call, calls, chunk, fails, free_port, reply


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("gateway.upstream.router.FIRST_PAUSE", 0.001)


def at(server, **more):
    return {"base_url": server.url + "/v1", **more}


async def test_a_round_is_retried_alone_and_then_falls_back(serve, started, model, shop, stream):
    spare, down = await started(Model()), {"base_url": f"http://127.0.0.1:{free_port()}"}
    upstreams = {"other": at(spare, models=["big-*"]), "down": down, "main": at(model), "spare": at(spare)}
    gateway = await serve(upstreams=upstreams)
    model.says(fails(429), calls("ping"), fails(500), fails(408), Sends([chunk({"role": "assistant"})]))
    spare.says("Done.")
    assert (await gateway.ask()).text == "Done."
    assert (shop.names, len(spare.requests)) == (["ping"], 1)
    assert await gateway.metric("gateway_upstream_requests_total", upstream="main", status="429") == 1


@pytest.mark.parametrize("refusal", [fails(400), fails(401), fails(429, **{"Retry-After": "3600"})])
async def test_a_refusal_that_no_quick_retry_mends_is_passed_on(serve, model, refusal):
    model.says(refusal)
    answer = await (await serve(upstreams={"main": at(model)})).chat()
    assert (answer.status, answer.headers.get("Retry-After")) == (
        refusal.status,
        refusal.headers.get("Retry-After"),
    )


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2"}, 2),
        ({"Retry-After": "2", "Retry-After-Ms": "1500"}, 1.5),
        ({"Retry-After": "soon"}, None),
    ],
)
def test_retry_after_is_read(headers, seconds):
    assert Fault(429, "", headers=headers).retry_after == seconds


async def test_a_refused_generation_is_asked_for_again(serve, model):
    model.says(fails(400, "tool_use_failed"), "Done.")
    assert (await (await serve(upstreams={"main": at(model)})).ask()).text == "Done."


async def test_a_round_that_has_reached_the_client_is_not_retried(serve, model):
    model.says(Sends([chunk({"content": "Half"})]))
    events = (await (await serve(upstreams={"main": at(model)})).chat(stream=True)).events
    assert len(events) == 2 and "ended before" in events[1]["error"]["message"]


async def test_only_silence_times_out(serve, model):
    gateway = await serve(upstreams={"main": at(model, timeout=0.5)})
    model.says(
        Sends([*[chunk({"content": "."}), 0.1, b": wait\n\n", 0.1] * 4, chunk({}, "stop"), DONE]),
        Sends([asyncio.Event()]),
    )
    assert (await gateway.chat(stream=True)).events[-1] == "[DONE]"
    assert (await gateway.chat(stream=True)).status == 504


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (Sends([b"<html>"], 200, {"Content-Type": "text/html"}), "HTML"),
        (Sends([b"<html>"], 503, {}), "HTML"),
        (Sends([], 200, {"Content-Type": "application/json"}), "empty"),
        (Sends([b"x" * (1 << 20)] * 40), "larger than"),
    ],
)
async def test_babble_is_a_502_that_names_it(gateway, model, stream, answer, named):
    model.says(answer)
    with pytest.raises(openai.InternalServerError, match=f"502.*`main`.*{named}"):
        await gateway.ask()


async def test_a_compressed_body_is_held_to_the_limit(serve):
    gateway = await serve(limits={"max_request_bytes": 100_000})
    bomb = gzip.compress(b" " * 50_000_000)
    assert (await gateway.http("POST", "/v1/responses", bomb, {"Content-Encoding": "gzip"})).status == 413


async def test_each_upstream_gets_its_own_dialect(serve, model):
    dialect = {
        "headers": {"api-key": "azure-secret"},
        "query": {"api-version": "2024-10-21"},
        "drop_fields": ["stream_options", "reasoning", "extra_content"],
        "rename_fields": {"max_completion_tokens": "max_tokens"},
        "fill_fields": {"reasoning_content": " "},
    }
    gateway, made = await serve(upstreams={"main": at(model, **dialect)}), call("ping")
    model.says(reply(made | {"extra_content": {}}, reasoning="Hm."), "Done.")
    await gateway.chat(stream=True, max_completion_tokens=9)
    assert model.requests[1].keys() == {"model", "messages", "stream", "tools", "max_tokens"}
    assert model.messages[1] == {
        "role": "assistant",
        "content": None,
        "tool_calls": [made],
        "reasoning_content": " ",
    }
    assert (model.headers[0]["Api-Key"], model.headers[0]["query"]) == (
        "azure-secret",
        "api-version=2024-10-21",
    )


async def test_a_call_in_text_runs_only_where_that_is_turned_on(gateway, serve, model, shop, stream):
    text = 'Sure.<tool_call>{"name": "ping", "arguments": {}}</tool_call>'
    model.says(text, text, "Done <")
    assert (await gateway.ask()).text == text and shop.ran == []
    answer = await (await serve(upstreams={"main": at(model, recover_text_calls=True)})).ask()
    assert answer.text == ("Sure.\n\nDone <" if stream else "Done <") and shop.names == ["ping"]


async def test_a_private_authority_and_a_proxy(serve, started, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure, tunnels = await started(Model(), ssl_context=context), []
    secure.says("Done.")

    async def pipe(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", secure.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(tunnel, "127.0.0.1") as proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        upstream = {"base_url": f"https://127.0.0.1:{secure.port}/v1", "retries": 0}
        assert "not trusted" in (await (await serve(upstreams={"main": upstream})).chat()).text
        trusting = await serve(upstreams={"main": upstream | {"ca_file": str(tmp_path / "ca.pem")}})
        assert (await trusting.chat()).status == 200 and tunnels == [f"127.0.0.1:{secure.port}"] * 2
        await trusting.stop()


async def test_custom_tools_and_old_functions_are_the_clients(gateway, model, stream):
    made = {"id": "c1", "type": "custom", "custom": {"name": "patch", "input": "not json"}}
    model.says(
        reply(made),
        Sends([chunk({"function_call": {"name": "old", "arguments": "{}"}}, "function_call"), DONE]),
    )
    answer = await gateway.chat(stream=stream, tools=[{"type": "custom", "custom": {"name": "patch"}}])
    assert json.dumps(made["custom"], separators=(",", ":")) in answer.text
    answer = await gateway.chat(stream=stream, functions=[{"name": "old"}])
    assert '"function_call":{"name":"old"' in answer.text and '"finish_reason":"function_call"' in answer.text


async def test_relayed_routes_go_to_the_models_upstream(serve, started, model):
    speech = await started(Model())
    gateway = await serve(
        upstreams={"speech": at(speech, models=["whisper*"]), "main": at(model, api_key="up-secret")}
    )
    await gateway.client.audio.transcriptions.create(model="whisper-1", file=("a.wav", b"RIFF\0\xff"))
    assert speech.relayed[0][0] == "/v1/audio/transcriptions" and b"RIFF\0\xff" in speech.relayed[0][2]
    model.says(fails(500), Sends([b"data: {}\n\n", DONE]))
    assert (await gateway.http("POST", "/v1/completions", {"model": "model"})).events == [{}, "[DONE]"]
    assert model.relayed[1][1]["Authorization"] == "Bearer up-secret"
    for method, path in [
        ("GET", "files"),
        ("POST", "batches"),
        ("POST", "audio/%2e%2e%2ffiles"),
        ("GET", "audio/voices"),
    ]:
        assert (await gateway.http(method, f"/v1/{path}", {})).status in (404, 405)
    assert len(model.relayed) == 2


async def test_a_relayed_answer_that_breaks_is_not_passed_off_as_whole(serve, model):
    gateway = await serve(upstreams={"main": at(model, timeout=0.2)})
    model.says(Sends([b"RIFF", asyncio.Event()], headers={"Content-Type": "audio/wav"}))
    with pytest.raises(aiohttp.ClientPayloadError):
        await gateway.http("POST", "/v1/audio/speech", {"model": "model", "input": user()["content"]})

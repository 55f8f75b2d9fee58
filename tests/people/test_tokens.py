"""Keys that are tokens, keys that are rotated, and the groups that come with them."""

import asyncio
import json
import sys
import time
import urllib.request

import aiohttp
import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.server.shared import tokens
from tests.support.gateways import assistant, rule, rules, user
from tests.support.people import as_user, key
from tests.support.processes import Program
from tests.support.servers import Server, calls

SECRET = "a-secret-of-thirty-two-characters"


class Issuer(Server):
    def __init__(self):
        self.keys, self.reads = {"first": ec.generate_private_key(ec.SECP256R1())}, 0

    def routes(self):
        return [web.get("/keys", self._keys)]

    async def _keys(self, _):
        self.reads += 1
        as_jwk = jwt.algorithms.ECAlgorithm.to_jwk
        listed = [as_jwk(one.public_key(), as_dict=True) | {"kid": kid} for kid, one in self.keys.items()]
        return web.json_response({"keys": listed})

    @property
    def settings(self):
        return {"jwks_url": self.url + "/keys", "issuer": self.url, "audience": "gateway"}

    def bearer(self, kid="first", signer=None, algorithm="ES256", **claims):
        claims = {"iss": self.url, "aud": "gateway", "sub": "ann", "exp": time.time() + 60} | claims
        given = {name: value for name, value in claims.items() if value is not None}
        token = jwt.encode(given, self.keys.get(kid) if signer is None else signer, algorithm, {"kid": kid})
        return {"Authorization": f"Bearer {token}"}


@pytest.fixture
async def issuer(started):
    return await started(Issuer())


@pytest.fixture
async def gateway(serve, issuer):
    only_finance = rule("deny", "refund", "!('finance' in groups)")
    return await serve(keys=[{"name": "staff", "jwt": issuer.settings}], permissions=rules(only_finance))


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"exp": 1}, "expired"),
        ({"exp": None}, "no `exp`"),
        ({"aud": None}, "no `aud`"),
        ({"aud": "other"}, "another audience"),
        ({"iss": "https://other.example.com"}, "another issuer"),
        ({"sub": None}, "names no user"),
        ({"groups": [{"id": 1}]}, "not a list of names"),
        ({"signer": ec.generate_private_key(ec.SECP256R1())}, "signature"),
        ({"signer": SECRET, "algorithm": "HS256"}, "signature"),
        ({"signer": "", "algorithm": "none"}, "signature"),
    ],
)
async def test_a_bad_token_is_refused_with_its_cause(gateway, issuer, flaw, cause):
    answer = await gateway.chat(issuer.bearer(**flaw))
    assert answer.status == 401 and cause in answer.json["error"]["message"]


async def test_another_issuers_token_does_not_make_us_ask_ours_for_keys(gateway, issuer):
    reads = issuer.reads
    answer = await gateway.chat(issuer.bearer(iss="https://other.example.com"))
    assert (answer.status, issuer.reads) == (401, reads)


async def test_the_token_alone_names_the_user_and_a_renewed_one_is_the_same_caller(gateway, issuer, model):
    model.says(calls("ping"), "Pinged.", "Yes.", "What?")
    await gateway.chat(issuer.bearer(), user="bob")
    later = [user(), assistant("Pinged."), user("Sure?")]
    await gateway.chat(issuer.bearer(exp=time.time() + 99), messages=later)
    assert len(model.results) == 1
    await gateway.chat(issuer.bearer(sub="bob"), messages=later)
    assert model.results == []


async def test_a_tool_that_a_group_lacks_is_neither_offered_nor_run(gateway, issuer, model, shop):
    for groups, outcome in ((["sales"], "denied"), (None, "denied"), (["finance"], "ok")):
        model.says(calls("refund", amount=1), "Done.")
        await gateway.chat(issuer.bearer(groups=groups))
        assert model.outcomes == [outcome] and ("refund" in model.offered()) == (outcome == "ok")
    assert shop.names == ["refund"]


async def test_an_unknown_kid_rereads_the_keys_but_not_at_every_request(gateway, issuer, monkeypatch):
    async def status(kid):
        return (await gateway.http("GET", "/v1/tools", headers=issuer.bearer(kid))).status

    assert await status("first") == 200
    issuer.keys["next"] = ec.generate_private_key(ec.SECP256R1())
    assert ([await status("next") for _ in range(3)], issuer.reads) == ([401] * 3, 1)
    monkeypatch.setattr(tokens, "LEAST_PAUSE", 0)
    assert (await status("next"), issuer.reads) == (200, 2)
    monkeypatch.setattr(tokens, "READ_EVERY", 0)
    withdrawn = issuer.keys.pop("first")
    assert (await gateway.chat(issuer.bearer(signer=withdrawn))).status == 401


async def test_with_no_keys_to_check_by_nobody_gets_in(gateway, issuer):
    await issuer.stop()
    answer = await gateway.chat(issuer.bearer())
    assert (answer.status, answer.json["error"]["code"]) == (503, "jwks_unavailable")
    await issuer.start()


async def test_a_key_and_a_token_must_both_hold(serve, model):
    gateway = await serve(keys=[key(jwt={"secret": SECRET, "header": "X-Jwt"})])
    token = {"X-Jwt": jwt.encode({"sub": "bob", "exp": time.time() + 60}, SECRET)}
    model.says("Hi.")
    tries = [as_user(), as_user(secret="wrong", **token), as_user(**token)]
    assert [(await gateway.chat(headers)).status for headers in tries] == [401, 401, 200]
    assert (await gateway.admin("GET", "/admin/runs")).json["data"][0]["user"] == "bob"


async def test_groups_come_from_a_header(serve):
    permissions = rules(rule("deny", "ping", "!('b c' in groups)"))
    gateway = await serve(keys=[key(groups_header="X-Groups")], permissions=permissions)
    for groups, is_offered in (("a, b c", True), ("b,c", False)):
        assert ("ping" in await gateway.tool_names(as_user(**{"X-Groups": groups}))) == is_offered


async def test_a_conversation_survives_a_rotation(serve, model, store):
    gateway = await serve(keys=[key(key="old")], store=store)
    model.says(calls("ping"), "Pinged.")
    await gateway.chat(as_user(secret="old"))
    for secrets, is_remembered in ((["new", "old"], True), (["new"], True), (["unrelated"], False)):
        await gateway.reload(keys=[key(key=secrets)])
        model.says("Yes.")
        await gateway.chat(as_user(secret=secrets[0]), messages=[user(), assistant("Pinged."), user("Sure?")])
        assert bool(model.results) == is_remembered
    assert (await gateway.chat(as_user(secret="old"))).status == 401


async def test_a_gateway_that_uses_none_of_it_imports_none_of_it(started, model, tmp_path):
    config = {"upstreams": {"main": {"base_url": model.url + "/v1"}}, "keys": [key()]}
    (tmp_path / "gateway.yaml").write_text(json.dumps(config))
    serving = f"exec {sys.executable} -X importtime -m gateway serve --listen 127.0.0.1:{{port}} 2>imports"
    program = await started(Program("sh", "-c", serving, cwd=tmp_path))
    model.says("Hi.")
    async with aiohttp.request(
        "POST",
        program.url + "/v1/chat/completions",
        headers=as_user(),
        json={"model": "m", "messages": [user()]},
    ) as answer:
        assert answer.status == 200
    imported = {line.rpartition("|")[2].strip() for line in (tmp_path / "imports").read_text().splitlines()}
    assert "aiohttp" in imported and not imported & {"jwt", "cryptography", "genai_prices", "mcp"}


async def test_a_large_token_from_a_clock_that_is_ahead_is_taken(gateway, issuer):
    groups = [f"{number:036}" for number in range(200)]
    for ahead, status in ((5, 200), (50, 401)):
        token = issuer.bearer(groups=groups, nbf=time.time() + ahead)
        assert (await gateway.http("GET", "/v1/tools", headers=token)).status == status


async def test_of_several_keys_the_one_that_a_token_is_for_names_its_flaw(serve, issuer):
    gateway = await serve(
        keys=[{"name": "a", "jwt": {"secret": SECRET}}, {"name": "b", "jwt": issuer.settings}]
    )
    assert "expired" in (await gateway.chat(issuer.bearer(exp=1))).json["error"]["message"]


async def test_a_group_that_is_not_utf_8_spoils_no_other(serve):
    permissions = rules(rule("deny", "ping", "!('fin' in groups)"))
    gateway = await serve(keys=[key(groups_header="X-Groups")], permissions=permissions)
    headers = as_user(**{"X-Groups": "fin,Büro", "Content-Type": "application/json"})
    request = urllib.request.Request(gateway.url + "/v1/tools/ping", b"{}", headers)  # it writes Latin-1
    with await asyncio.to_thread(
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open, request
    ) as answer:
        assert answer.status == 200


@pytest.mark.parametrize("overflow", [{"hasgroups": True}, {"_claim_names": {"groups": "src1"}}])
async def test_groups_that_did_not_fit_in_the_token_fail_to_evaluate(serve, issuer, overflow):
    no_contractors = rules(rule("deny", "ping", "'contractors' in groups"))
    gateway = await serve(keys=[{"name": "staff", "jwt": issuer.settings}], permissions=no_contractors)
    refused = await gateway.http("POST", "/v1/tools/ping", {}, issuer.bearer(**overflow))
    assert "more groups than fit" in refused.text
    assert (await gateway.http("POST", "/v1/tools/ping", {}, issuer.bearer())).status == 200
    assert (
        await gateway.http("POST", "/v1/tools/lookup", {"order": "A7"}, issuer.bearer(**overflow))
    ).status == 200


@pytest.fixture
async def forwarding(serve, started, shop):
    """A gateway that sends the shop each caller's token, and the issuer of those."""
    issuer = await started(Issuer())
    servers = {"shop": {"type": "http", "url": shop.url, "forward_token": True}}
    keys = [key(), {"name": "staff", "jwt": issuer.settings}]
    permissions = rules(rule("ask", "ping", approver="operator", wait=False))
    return await serve(keys=keys, tool_servers=servers, permissions=permissions), issuer


async def test_a_forwarded_token_is_blanked_in_a_file(forwarding):
    gateway, issuer = forwarding
    bearer, arguments = issuer.bearer(), {"body": "{token}", "type": "application/pdf"}
    answer = await gateway.http("POST", "/v1/tools/answer", arguments, bearer)
    assert answer.text == "Bearer ".ljust(len(bearer["Authorization"]), "*")


async def test_a_forwarded_token_reaches_its_server_and_nothing_else(forwarding, shop):
    gateway, issuer = forwarding
    bearer = issuer.bearer()
    for status in (200, 500):
        answer = await gateway.http(
            "POST", "/v1/tools/answer", {"body": "You sent {token}", "status": status}, bearer
        )
        assert "You sent Bearer [redacted]" in answer.text
    assert shop.headers[-1]["Authorization"] == bearer["Authorization"]
    assert bearer["Authorization"][-40:] not in (await gateway.admin("GET", "/admin/runs")).text + gateway.log


async def test_a_call_that_would_lack_a_token_is_denied_before_anyone_is_asked(forwarding, shop):
    gateway, issuer = forwarding
    assert (await gateway.http("POST", "/v1/tools/lookup", {"order": "A"}, as_user())).status == 403
    assert (await gateway.http("POST", "/v1/tools/ping", {}, issuer.bearer())).status == 403
    assert (await gateway.waiting(), shop.ran) == ([], [])


async def test_a_resumed_call_uses_the_resuming_requests_token(forwarding, model, shop):
    gateway, issuer = forwarding
    model.says(calls("erase", id=1), "Erased.")
    question = (await gateway.chat(issuer.bearer(jti="first"))).json["choices"][0]["message"]
    await gateway.chat(later := issuer.bearer(jti="later"), messages=[user(), question, user("yes")])
    assert [headers["Authorization"] for headers in shop.headers] == [later["Authorization"]]


async def test_the_audience_may_be_in_another_claim(serve, started):
    issuer = await started(Issuer())
    gateway = await serve(keys=[{"name": "staff", "jwt": issuer.settings | {"audience_claim": "client_id"}}])
    bearers = [
        issuer.bearer(aud=None, client_id="gateway"),
        issuer.bearer(client_id="other"),
        issuer.bearer(),
    ]
    assert [(await gateway.http("GET", "/v1/tools", headers=one)).status for one in bearers] == [
        200,
        401,
        401,
    ]

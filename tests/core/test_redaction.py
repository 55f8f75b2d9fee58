"""A configured credential reaches no model, client, store or log."""

import base64
import html
import json
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.config import Settings
from gateway.config.credentials import credentials_in
from gateway.core.redaction import Credential, Redactor
from tests.support.gateways import GatewayProcess
from tests.support.servers import calls, fails

TOKEN = "c2VjcmV0/a2V5+w=="
BASIC = base64.b64encode(b"ada:open sesame9").decode()
QUOTINGS = [
    str,
    quote_plus,
    html.escape,
    lambda text: quote(text, safe=""),
    lambda text: quote(quote(text)).replace("%2B", "%2b"),
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text, ensure_ascii=False)[1:-1], ensure_ascii=False)[1:-1],
]


def redactor(**server):
    server = {"type": "mcp", **({} if "url" in server else {"command": "x"}), **server}
    return Redactor(credentials_in(Settings.model_validate({"tool_servers": {"a": server}})))


@given(st.text("aZ09+/= &\"'%é😀\n-_~", max_size=12), st.sampled_from(QUOTINGS))
def test_however_it_is_quoted(middle, quoted):
    secret = f"k3{middle}y"
    assert Redactor([Credential(secret)]).result(f"<{quoted(secret)}>") == "<[redacted]>"


@pytest.mark.parametrize(
    ("server", "secret"),
    [
        ({"url": "https://a", "headers": {"Authorization": f"Bearer {TOKEN}"}}, TOKEN),
        ({"url": "https://a", "headers": {"Authorization": f"Basic {BASIC}"}}, "open sesame9"),
        ({"url": "https://a", "headers": {"X-Api-Key": "swordfish7"}}, "swordfish7"),
        ({"url": "https://a", "headers": {"Cookie": "theme=dark; sid=9f8e7d6c5b4a3921"}}, "9f8e7d6c5b4a3921"),
        ({"url": "https://ada:open%20sesame9@a"}, "open sesame9"),
        ({"url": "https://ada:open%20sesame9@a"}, BASIC),
        ({"url": f"https://a?code={quote(TOKEN, safe='')}"}, TOKEN),
        ({"env": {"SERVICE_TOKEN": "hunter2"}}, "hunter2"),
        ({"env": {"ANYTHING": "ghp_16C7e42F292c6912E7710c8"}}, "ghp_16C7e42F292c6912E7710c8"),
        (
            {"env": {"AWS_SECRET": "/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}},
            "/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        ),
        ({"env": {"DATABASE_URL": "postgres://app:s3cr3t-pw@db/app"}}, "s3cr3t-pw"),
        ({"env": {"DB": "Server=db;User Id=app;Password=s3cr3t-pw;"}}, "s3cr3t-pw"),
        (
            {"env": {"HEADERS": '{"Authorization": "Bearer ntn_secret", "Version": "2022-06-28"}'}},
            "ntn_secret",
        ),
        ({"url": "https://a", "headers": {"Authorization": "SSWS swordfish7"}}, "swordfish7"),
        ({"url": "https://a", "headers": {"Cookie": "session=swordfish7; next=https://a"}}, "swordfish7"),
        ({"env": {"ACCOUNT": '{"private_key": "swordfish7", "token_uri": "https://a"}'}}, "swordfish7"),
        ({"env": {"BUS": "Endpoint=sb://a/;SharedAccessKey=swordfish="}}, "swordfish="),
        ({"env": {"DB": "jdbc:sqlserver://db;password=swordfish7"}}, "swordfish7"),
        ({"env": {"DATABASE_URL": "app:swordfish7@db:5432/app"}}, "swordfish7"),
        ({"env": {"PGPASSWORD": "/Xk9sLq2vT7"}}, "/Xk9sLq2vT7"),
        ({"env": {"OTLP_HEADERS": "team=a,Authorization=Bearer swordfish7"}}, "swordfish7"),
        ({"env": {"DB": "Server=db;Password=my pass 9;Encrypt=true"}}, "my pass 9"),
        ({"env": {"DB": "Server=db;Pwd={sword;fish};"}}, "sword;fish"),
        ({"env": {"DB": "postgres://app:sword/fish#9@db/app"}}, "sword/fish#9"),
        ({"env": {"API_KEYS": "swordfish, sailfish7"}}, "sailfish7"),
        ({"env": {"SECRET_KEYS": '["swordfish7", "sailfish7"]'}}, "sailfish7"),
        ({"env": {"PASSWORDS": "swordfish7;sailfish7 marlin"}}, "sailfish7"),
        ({"env": {"SECRET_TOKENS": "ab,cd,ef12"}}, "ab,cd,ef12"),
        ({"env": {"GITHUB_TOKENS": "a,ghp_16C7e42F292c6912E7710c8"}}, "ghp_16C7e42F292c6912E7710c8"),
        ({"env": {"DB": "host=db password='my pass 9' dbname=app"}}, "my pass 9"),
        ({"env": {"DB": "Server = db; Password = swordfish7;"}}, "swordfish7"),
        ({"env": {"WEBHOOK_URL": "https://a/b/XXa1b2c3d4e5f6g7h8i9j0"}}, "XXa1b2c3d4e5f6g7h8i9j0"),
        ({"args": ["-c", "serve --token 'swordfish7'"]}, "swordfish7"),
        ({"args": ["--api-key", "swordfish7"]}, "swordfish7"),
        ({"args": ["--token=swordfish7"]}, "swordfish7"),
        ({"args": ["-e", "API_TOKEN=swordfish7"]}, "swordfish7"),
        ({"args": ["--header", "Authorization: Bearer swordfish7"]}, "swordfish7"),
        ({"args": ["postgresql://app:s3cr3t-pw@db/app"]}, "s3cr3t-pw"),
        ({"args": ["sk-live-4eC39HqLyjWDarjtT1zdp7dc"]}, "sk-live-4eC39HqLyjWDarjtT1zdp7dc"),
    ],
)
def test_however_it_was_configured(server, secret):
    assert redactor(**server).result(f"<{secret}>", "a") == "<[redacted]>"


@pytest.mark.parametrize("pair", ["a:{}", "ab:{}", "abc:{}", "{}:"])
def test_as_http_basic_beside_a_name_that_is_configured_apart(pair):
    basic = base64.b64encode(pair.format("swordfish2024").encode()).decode()
    blanked = redactor(env={"API_TOKEN": "swordfish2024"}).error(f"Basic {basic}")
    assert blanked.endswith("[redacted]") and len(blanked) <= len("Basic abcd[redacted]")


def test_settings_are_no_secrets():
    env = {
        "LOG_LEVEL": "debug",
        "NODE_ENV": "production",
        "PORT": "8080",
        "KEY_FILE": "/etc/keys/app1234567890.pem",
    }
    env |= {"MODEL": "claude-3-5-sonnet-20241022", "AUTH": "disabled", "API": "https://api.example.com/v1"}
    env |= {
        "MAX_OUTPUT_TOKENS": "100000000",
        "SUPPORTED_TOKENS": "ethereum,chainlink",
        "USE_SECRETS": "environment",
        "FEED": "https://example.com:8443/people/@ada",
        "PROJECT_ID": "6f1c2a9e-0b7d-4c3e-9a55-1d2e3f4a5b6c",
        "WHERE": "Europe/Paris",
    }
    env |= {"JIRA_PROJECT_KEY": "PLATFORM", "AUTH_USERNAME": "ada@example.com", "COMPASS_DB": "inventory"}
    env |= {"CREDENTIALS": "credentials.json", "SSH_KEY": "keys/id_rsa", "S3_BUCKET": "reports20240101"}
    args = [
        "-y",
        "@modelcontextprotocol/server-filesystem@2025.1.14",
        "/srv/shared",
        "--no-auth",
        "inventory",
    ]
    args += ["mcp-server-time==0.6.2", "--repository", "docs/handbook", "postgres://postgres:postgres@db/app"]
    text = " ".join([*env.values(), *args])
    assert redactor(env=env, args=args).result(text) == text
    assert redactor(args=args).error(text) == text
    headers = {"Accept": "application/json", "Notion-Version": "2022-06-28", "X-Team": "accounting"}
    blanked = redactor(url="https://a", headers=headers)
    assert blanked.result(text := " ".join(headers.values())) == text
    assert blanked.error(text) == "application/json 2022-06-28 [redacted]"


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ({"body": f"It is {TOKEN}."}, "It is [redacted]."),
        (
            {"body": json.dumps({TOKEN: [f"\n{TOKEN}"]}), "type": "application/json"},
            '{"[redacted]":["\\n[redacted]"]}',
        ),
        ({"body": f"No: ?key={quote(TOKEN, safe='')}", "status": 401}, "answered 401: No: ?key=[redacted]"),
        ({"body": "." * 190 + TOKEN + "." * 9}, "cted]........."),
    ],
)
async def test_in_a_result_before_it_is_cut_or_stored(serve, model, shop, answer, result):
    server = {"type": "http", "url": shop.url, "headers": {"X-Api-Key": TOKEN}}
    gateway = await serve(tool_servers={"shop": server}, limits={"max_result_chars": 200})
    model.says(calls("answer", **answer), "Done.")
    run_id = (await gateway.chat()).headers["x-gateway-run-id"]
    (stored,) = (await gateway.admin("GET", f"/admin/runs/{run_id}")).json["calls"]
    assert result in model.results[0] and stored["result"] == model.results[0]


async def test_in_an_upstreams_refusal_along_with_a_forwarded_key(serve, model):
    gateway = await serve(upstreams={"main": {"base_url": model.url + "/v1", "query": {"code": TOKEN}}})
    model.says(fails(401, f"Bad: /v1?code={quote(TOKEN, safe='')}, with sk-the-clients-own"))
    answer = await gateway.chat({"Authorization": "Bearer sk-the-clients-own"})
    assert answer.json["error"]["message"] == "Bad: /v1?code=[redacted], with [redacted]"
    assert gateway.log.count("[redacted]") == 2


async def test_in_progress_a_traceback_and_a_servers_last_error(serve, model, tmp_path):
    (tmp_path / "ours.py").write_text(
        "from tool_servers import tool, ToolContext\n"
        "@tool\n"
        "def fail(context: ToolContext):\n"
        "    context.progress('Signing in with swordfish7')\n"
        "    raise OSError('no entry for swordfish77')\n"
    )
    dying = ["-c", "import sys; sys.exit('no way in with ' + sys.argv[2])", "--token", "swordfish7"]
    servers = {"ours": {"type": "python", "module": str(tmp_path / "ours.py")}}
    servers["child"] = {"type": "mcp", "command": sys.executable, "args": dying}
    gateway = await serve(GatewayProcess, tool_servers=servers)
    model.says(calls("fail"), "Sorry.")
    seen = (await gateway.chat({"x-gateway-trace": "1"}, stream=True)).text
    seen += (await gateway.admin("GET", "/admin/servers")).text
    assert "Signing in with [redacted]" in seen and "no way in with [redacted]" in seen
    assert "OSError: no entry for [redacted]" in gateway.log
    assert "swordfish7" not in seen + gateway.log + model.results[0]

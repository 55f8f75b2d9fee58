import json
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from gateway.config import load
from gateway.core.errors import SetupError

ROOT = Path(__file__).parents[2]
CLEAN = 'listen: 127.0.0.1:9\nupstreams:\n  café😀: {base_url: "http://a/v1"}\n'
AS_JSON = json.dumps(
    {"listen": "127.0.0.1:9", "upstreams": {"café😀": {"base_url": "http://a/v1"}}}, indent="\t"
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "g.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "g.yaml")

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        AS_JSON,
        CLEAN + "limits:\npermissions: []\n",
    ],
)
def test_a_file_as_people_save_it(read, saved):
    assert read(saved) == read(CLEAN)


def test_variables_and_values_that_only_look_like_numbers(read, monkeypatch):
    monkeypatch.setenv("KEY", "a: b\n")
    upstream = read(
        "upstreams:\n a:\n  base_url: ${UNSET:-http://a}\n  api_key: ${KEY}\n  timeout: ${UNSET:-5}\n"
        "  headers: {A: 1.10, B: no, C: true, D: 007, E: '$${KEY}'}"
    ).upstreams["a"]
    assert (upstream.base_url, upstream.api_key, upstream.timeout) == ("http://a", "a: b", 5)
    assert list(upstream.headers.values()) == ["1.10", "no", "true", "007", "${KEY}"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("listen: 1\nlimts: {}", ":2: `limts` is an unknown key; the nearest valid one is `limits`"),
        (
            "tool_servers:\n a:\n  type: http\n  ulr: x",
            ":4: `tool_servers.a.ulr` is an unknown key; the nearest valid one is `url`",
        ),
        ("tool_servers:\n a:\n  type: htp", "the nearest to `htp` is `http`"),
        ("tool_servers:\n a:\n  type: http", ":2: `tool_servers.a` needs `url`"),
        ("limits: {}\nlimits: {}", ":2: `limits` is repeated"),
        ("\nlisten: ${NOT_SET}", ":2: `listen` can't be filled in: the variable NOT_SET is not set"),
        ("limits:\n  max_rounds: 0", ":2: `limits.max_rounds` must be greater than 0"),
        (
            "permissions:\n rules:\n - {tool: a, action: deny, when: 'args.x >'}",
            ":3: `permissions.rules[0].when` does not compile",
        ),
        ("permissions:\n rules:\n - {tool: a, action: deny, when: 'arg.x'}", "uses `arg`"),
        ("permissions:\n rules:\n - {tool: a, action: ask}", "needs `approver: user`"),
        (
            "permissions:\n rules:\n - {tool: a, action: ask, approver: user, wait: false}",
            "`approver: operator`",
        ),
        ("permissions:\n rules:\n - {tool: a, action: deny, timeout: 5}", "only goes with `action: ask`"),
        (
            "permissions:\n rules:\n - {tool: a, action: ask, approver: operator, approvers: [x]}",
            "is no approver",
        ),
        ("permissions:\n rules:\n - {tool: a, action: ask, approver: user, timeout: 1e7}", "retention_days"),
        ("limits:\n\tmax_rounds: 1", "indent with spaces"),
        ("upstreams: {a: {api_key: ${KEY}}}", "put quotes around"),
        ("- a list", "the file must be a mapping"),
        (b"# caf\xe9", "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_remedy(read, text, message):
    with pytest.raises(SetupError) as caught:
        read(text)
    assert message in str(caught.value) and "g.yaml:" in str(caught.value)


def test_the_default_upstream_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://local/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    (upstream,) = load(None).upstreams.values()
    assert (upstream.base_url, upstream.api_key) == ("http://local/v1", "sk-1")
    assert load(None, upstream="http://other/v1").upstreams["default"].base_url == "http://other/v1"


def test_with_no_upstream_claude_goes_to_anthropic_unless_a_base_url_is_given(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-1")
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)

    def serving(model, **flags):
        upstreams = load(None, **flags).upstreams.values()
        return [
            (one.api, one.api_key)
            for one in upstreams
            if any(fnmatchcase(model, glob) for glob in one.models)
        ]

    assert serving("claude-sonnet-5-6") == [("messages", "sk-ant-1")]
    assert [api for api, _ in serving("gpt-6-sol") + serving("claude-x", upstream="http://127.0.0.1/v1")] == [
        "auto"
    ] * 2

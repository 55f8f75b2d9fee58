"""`redact`."""

import asyncio
import json

import pytest

from gateway.config import load
from gateway.core.errors import SetupError
from gateway.core.policy.regexes import Regex
from gateway.core.results.blanking import Blanker, TooSlow
from tests.support.gateways import GatewayProcess
from tests.support.processes import PROGRAMS
from tests.support.servers import calls, eventually

PASSWORD = {"tool": "shop/*", "pattern": r"(?i)password=\S+"}


@pytest.mark.parametrize(
    ("pattern", "answer", "expected"),
    [
        (PASSWORD["pattern"], {"body": "é PASSWORD=hunter2 é"}, "é [redacted] é"),
        (PASSWORD["pattern"], {"body": "no: password=hunter2", "status": 500}, "no: [redacted]"),
        (
            PASSWORD["pattern"],
            {"body": '{"a": "password=hunter2", "b": 1}', "type": "application/json"},
            '{"a":"[redacted]","b":1}',
        ),
        (r"key\n\w+", {"body": '["key\\nhunter2"]', "type": "application/json"}, '["[redacted]"]'),
        (r'"pin":"\w+"', {"body": '{"pin": "hunter2"}', "type": "application/json"}, "{[redacted]}"),
        (
            r'key="\w+"',
            {"body": '{"file": "é\\ud83d\\ude00\\tkey=\\"hunter2\\"!"}'},
            '\\t[redacted]!"}',
        ),  # as text
        (PASSWORD["pattern"], {"body": '["password\\u003dhunter2"]', "status": 400}, "[redacted]"),
        (
            r"\w+@x",
            {"body": '{"hunter2@x": 1, "b@x": 2}', "type": "application/json"},
            '{"[redacted]":1,"[redacted]":2}',
        ),
        (r"<hunter2 +>", {"body": "<hunter2" + " " * 200 + ">!"}, "[redacted]!"),  # before the cut
    ],
)
async def test_a_match_reaches_no_reader(serve, model, pattern, answer, expected):
    gateway = await serve(redact=[{"tool": "answer", "pattern": pattern}], limits={"max_result_chars": 50})
    model.says(calls("answer", json.dumps(answer)), "Done.")
    traced = await gateway.chat({"x-gateway-trace": "1"})
    stored = (await gateway.admin("GET", "/admin/runs/" + traced.headers["x-gateway-run-id"])).json
    assert expected in model.results[0] and "hunter2" not in model.results[0]
    assert stored["calls"][0]["result"] == model.results[0]


async def test_only_the_named_tools_are_redacted_whatever_their_prefix(serve, shop):
    servers = {"shop": {"type": "http", "url": shop.url, "prefix": "my_"}}
    gateway = await serve(tool_servers=servers, redact=[{"tool": "lookup", "pattern": "hunter2"}])
    assert "hunter2" not in (await gateway.tool("my_lookup", order="hunter2")).text
    assert "hunter2" in (await gateway.tool("my_answer", body="hunter2")).text


async def test_a_new_pattern_holds_for_a_call_under_way(gateway, shop):
    calling = asyncio.create_task(gateway.tool("hold"))
    await eventually(lambda: shop.ran)
    await gateway.reload(redact=[{"pattern": "hold"}])
    shop.release.set()
    assert (await calling).json == {"[redacted]": {}}


async def test_a_broken_output_schema_quotes_no_piece_of_a_match(serve):
    gateway = await serve(redact=[{"pattern": '"note":"[^"]*"'}])
    answer = await gateway.tool("measure", note="hunter2")
    assert "invalid_output" in answer.text and "not quoted" in answer.text


async def test_progress_is_redacted(serve, model):
    servers = {"kit": {"type": "python", "module": str(PROGRAMS / "kit_tools.py")}}
    gateway = await serve(tool_servers=servers, redact=[{"pattern": "counting"}])
    model.says(calls("count"), "Done.")
    streamed = (await gateway.chat({"x-gateway-trace": "1"}, stream=True)).text
    assert '"message":"[redacted]"' in streamed and "counting" not in streamed


def blanked(text, patterns):
    return Blanker(patterns, len(text)).text(text)


def test_one_pattern_does_not_hide_part_of_anothers_match():
    assert blanked("a user=ann:hunter2 z", [Regex("user=\\w+"), Regex("ann:\\w+")]) == "a [redacted] z"
    assert blanked('{"code":"12-ab"}', [Regex("[0-9]+"), Regex('"code":"[0-9]+-[a-z]+"')]) == "{[redacted]}"


@pytest.mark.parametrize("pattern", [r"(?m)^PIN=.*$", r"^PIN=\d+", r"PIN=\d+$", r"\APIN=\d+", r"PIN=\d+\z"])
@pytest.mark.parametrize("text", ['It failed on "PIN=12" twice.', '"a","PIN=12"\n"b","c"', '{"a":"PIN=12"}'])
def test_an_anchor_holds_at_the_ends_of_a_quoted_string(pattern, text):
    assert blanked(text, [Regex(pattern)]) == text.replace("PIN=12", "[redacted]")


CARD = json.dumps({"note": "card:\n4111-1111"})


@pytest.mark.parametrize(
    "text",
    [
        f"{CARD}\n{CARD}\n",
        f"{CARD} (1 row)",
        f'5" nails, C:\\dir: {CARD}.',
        json.dumps({"body": CARD}),
        json.dumps({"body": json.dumps([CARD])}),
        CARD[:-1] + ',"a":NaN}',
        json.dumps("card:\n4111-1111"),
    ],
)
def test_an_escape_hides_no_match_wherever_its_string_lies(text):
    assert blanked(text, [Regex(r"\b\d{4}-\d{4}\b")]) == text.replace("4111-1111", "[redacted]")


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"key=\S+", '{"a":"?key=1","b":["key=2",1]}', '{"a":"?[redacted]","b":["[redacted]",1]}'),
        (r"key:\s*\S+", '["key:","hunter2"]', '["[redacted]'),
        (r"key.{1,12}", '["key","hunter2",1,2]', '["[redacted]1,2]'),
        (r"key=\S+", r'["key=1\nhost=a",2]', r'["[redacted]\nhost=a",2]'),
        (r"key=\S+", r'["{\"a\":\"key=1\",\"b\":2}",3]', r'["{\"a\":\"[redacted]\",\"b\":2}",3]'),
        (r'key=\S+|"pin":\d+', '{"a":"key=1","pin":7,"b":2}', '{"a":"[redacted]",[redacted],"b":2}'),
        (r"pin\S*", '{"pin":"7"}', '{"[redacted]'),
        (r'pin","value":"\d+', '{"name":"pin","value":"7"}', '{"name":"[redacted]"}'),
        (r"BEGIN.*END", '["BEGIN","7","END",1]', '["[redacted]",1]'),
        (r"key=\S+", 'a "key=1"2" b', 'a "[redacted] b'),
    ],
)
def test_a_match_runs_past_its_string_only_where_the_pattern_needs_to(pattern, text, expected):
    assert blanked(text, [Regex(pattern)]) == expected


@pytest.mark.parametrize("row", ['{"url":"/?key=1","n":2}', '"a","b","c","d","key=1 e"'])
def test_a_long_result_loses_only_its_matches(row):
    text = "[" + ",".join([row] * 8_000) + "]"
    assert blanked(text, [Regex(r"key=\S+")]) == text.replace("key=1", "[redacted]")


async def test_the_gateways_own_words_hide_no_match(serve):
    gateway = await serve(redact=[{"pattern": "(?m)^SECRET=.*$"}])
    failure = await gateway.tool("answer", body="SECRET=hunter2\nmore", status=500)
    assert r"answered 500: [redacted]\nmore" in failure.text


async def test_a_match_in_a_tools_traceback_stays_out_of_the_log(serve, tmp_path):
    source = "from tool_servers import tool\n@tool\ndef parse() -> str: raise ValueError('password=hunter2')"
    (tmp_path / "parser.py").write_text(source)
    servers = {"own": {"type": "python", "module": str(tmp_path / "parser.py")}}
    gateway = await serve(GatewayProcess, tool_servers=servers, redact=[{"pattern": "password=[a-z0-9]+"}])
    await gateway.tool("parse")
    assert "ValueError: [redacted]" in gateway.log and "hunter2" not in gateway.log


def test_a_pattern_that_takes_quadratic_time_is_given_up():
    slow = Blanker([Regex("a*b|a")], 0, seconds=0.05)  # each match of it reads to the end
    with pytest.raises(TooSlow):
        slow.text("a" * 1_000_000)


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("(?<=hunter2)x", "no look-around"), ("(hunter2", "missing )"), ("x*", "empty text")],
)
def test_a_pattern_that_cannot_be_used_is_named_by_its_line(tmp_path, pattern, said):
    (path := tmp_path / "gateway.yaml").write_text(f"redact:\n  - pattern: '{pattern}'")
    with pytest.raises(SetupError) as refused:
        load(path)
    assert (
        "gateway.yaml:2" in str(refused.value)
        and said in str(refused.value)
        and "hunter2" not in str(refused.value)
    )

"""Rules, `once` and approvers get the value that the tool acts on."""

import pytest

from tests.support.gateways import rule, rules, user
from tests.support.processes import PROGRAMS
from tests.support.servers import call, reply

ORDER = "6f1c2a9e-0b7d-4c3e-9a55-1d2e3f4a5b6c"
OTHER = "0" * 8 + ORDER[8:]
OURS = {"ours": {"type": "python", "module": str(PROGRAMS / "converting_tools.py")}}


async def test_once_holds_for_every_spelling_of_a_uuid(serve):
    gateway = await serve(tool_servers=OURS, permissions={"once": [{"tool": "repay", "per": "args.order"}]})
    spellings = [ORDER.upper(), ORDER, ORDER.replace("-", ""), f"urn:uuid:{ORDER}", f"{{{ORDER}}}", OTHER]
    statuses = [(await gateway.tool("repay", order=order)).status for order in spellings]
    assert statuses == [200, 403, 403, 403, 403, 200]


@pytest.mark.parametrize(
    ("when", "name", "arguments"),
    [
        ("args.path == 'keys/a'", "show", {"path": "./keys//./a/"}),
        ("args.path == '/etc/a'", "show", {"path": "//etc/a"}),
        ("args.path.contains('..')", "show", {"path": "/srv/../etc/a"}),
        ("args.zoom + 1 == 3", "show", {"path": "a", "zoom": 2}),
        ("args.amount == 150", "repay", {"order": ORDER, "amount": "1.50e2"}),
        ("args.amount == 0.1", "repay", {"order": ORDER, "amount": "0.100"}),
        ("args.booking.day == '2026-03-01'", "book", {"booking": {"day": "2026-03-01T00:00:00"}}),
        (
            "args.booking.cents == 500",
            "book",
            {"booking": {"day": "2026-03-01", "cents": 5, "photo": "/9j/"}},
        ),
        ("args.booking.code == 'hush'", "book", {"booking": {"day": "2026-03-01", "code": "hush"}}),
        (
            f"args.booking.guestIds == ['{OTHER}', '{ORDER}']",
            "book",
            {"booking": {"day": "2026-03-01", "guestIds": [ORDER.upper(), OTHER]}},
        ),
    ],
)
async def test_a_rule_sees_one_spelling(serve, when, name, arguments):
    gateway = await serve(tool_servers=OURS, permissions=rules(rule("allow", name, when), default="deny"))
    assert (await gateway.tool(name, **arguments)).status == 200


async def test_the_approver_is_shown_the_converted_value_and_it_is_converted_once(serve, model):
    gateway = await serve(tool_servers=OURS, permissions={"default": "ask"})
    model.says(
        reply(call("book", booking={"day": "2026-03-01", "cents": 5}), call("repay", order="7")), "Done."
    )
    question = await gateway.ask()
    assert '"cents": 500' in question.text and "repay" not in question.text
    await gateway.ask(user(), question.message, user("yes"))
    assert model.results[0] == "Booked 2026-03-01 for 500 cents." and model.outcomes[1] == "invalid_arguments"


@pytest.mark.parametrize(
    "spelling",
    [
        "http://127.0.0.1:{}/docs/../admin",
        "HTTP://127.0.0.1:{}/admin",
        " http://127.0.0.1:{}/admin#top",
        "http://127.0.0.1:{}/%61dmin",
        "http://127.0.0.1:{}/docs/%2e%2E/admin?",
        "http://127.0.0.1:{}/ad\tmin",
        "http://anyone@127.0.0.1:{}/admin",
        "http://127.0.0.1.:0{}/admin",
        "http://127.1:{}/admin",
        "http://0x7f000001:{}/admin",
    ],
)
async def test_a_rule_judges_the_address_that_is_fetched(serve, shop, spelling):
    web = {"web": {"type": "builtin", "name": "http", "allowed_hosts": ["127.0.0.1"]}}
    exactly = rule("allow", "http_request", f"args.url == '{shop.url}/admin'")
    gateway = await serve(tool_servers=web, permissions=rules(exactly, default="deny"))
    assert (await gateway.tool("http_request", url=spelling.format(shop.port))).json == {"path": "/admin"}

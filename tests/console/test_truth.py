"""What the console says stays true when things go wrong."""

import asyncio
import contextlib
import random
import re

import pytest
from playwright.async_api import expect

from gateway.core.journal import marks
from tests.app.test_strain import Unreliable
from tests.support.gateways import rule, rules, user
from tests.support.people import as_user, key
from tests.support.processes import redis
from tests.support.servers import call, calls, eventually, fails, free_port, listed, reply, shape

AN_HOUR = 3600


async def test_all_is_not_well_while_the_provider_fails_or_the_file_is_rejected(console, gateway, model):
    await console.shows("All is well")
    model.says(fails(401, "Incorrect API key provided"), "Hello.")
    await gateway.chat(as_user())
    gateway.write(gateway.config | {"permisions": {}})
    await console.shows(
        "1 of 1 request failed", "last edit is not in force", "permisions", "Connect a client"
    )
    await console.lacks("All is well")
    await console.inspect("overview-failing")
    await console.follow("1 of 1 request failed")
    await console.shows("error 401")


async def test_all_is_not_well_while_an_upstream_or_the_store_is_down(
    serve, sections, open_console, started, model, tmp_path
):
    server = await started(redis(tmp_path))
    gateway = await serve(**sections | {"store": f"redis://127.0.0.1:{server.port}"})
    console = await open_console(gateway.url)
    await server.stop()
    model.says(fails(503))
    await gateway.chat(as_user())
    await console.shows("The store is down, so only", "The upstream main is failing")


async def test_the_empty_gateways_own_command_works(console, gateway, model):
    await console.shows('"model":"support"')
    model.says("Hello.")
    command = await console.page.locator("pre").last.inner_text()
    shell = await asyncio.create_subprocess_shell(
        f"GATEWAY_KEY=client-secret; {command} --fail --silent --noproxy '*'"
    )
    assert await shell.wait() == 0
    await console.lacks("Connect a client")


async def test_every_figure_equals_the_rows_behind_its_link(
    serve, sections, open_console, started, model, shop, tmp_path
):
    way = await started(Unreliable((await started(redis(tmp_path))).port))
    sections |= {"store": f"redis://127.0.0.1:{way.port}", "limits": {"approval_timeout": 1}}
    sections["permissions"]["rules"].append(rule("ask", "measure", approver="operator", wait=False))
    gateway, dice = await serve(**sections), random.Random(26)

    def improvise(body):
        if dice.random() < 0.15:
            return fails(500)
        if body["messages"][-1]["role"] == "tool":
            return "Done."
        name = dice.choice(["ping", "erase", "measure", "vanish", "invented", "refund", "refund"])
        return reply(call("lookup", order="A"), call(name, amount=dice.choice([5, 250, 5000])))

    async def order(number):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(dice.choice([0.01, 0.3, 30, 30])):
                await gateway.chat(as_user(f"user{number % 5}"), messages=[user(str(number % 30))])

    model.improvise = improvise
    for wave in range(4):
        orders = asyncio.gather(*(order(11 * wave + number) for number in range(11)))
        if wave == 2:
            await eventually(gateway.waiting)
            way.cut()
        for waiting in await gateway.waiting() if wave == 1 else ():
            await gateway.decide(waiting, dice.random() < 0.5)
        await orders
        way.is_cut = False
        await eventually(gateway.is_ready)

    async def has_settled():
        runs = (await gateway.admin("GET", "/admin/runs?limit=200")).json["data"]
        loose_ends = await gateway.service.journals.store.lookup([marks.LOOSE_ENDS])
        return not loose_ends and all(run["status"] for run in runs)

    await eventually(has_settled)
    console = await open_console(gateway.url)
    await console.shows("Top tools")
    figures = await console.page.locator(".figure strong").all_inner_texts()
    tools = await console.page.locator(".ranking").first.locator("li:has(a)").all_inner_texts()
    wordings = [r"^{} runs?", r"with {} matching", r"{} tokens", r"^{} runs?", r"with {} matching", r"· {}$"]
    behind = [
        (console.page.locator(".figure a").nth(at), wordings[at], figure) for at, figure in enumerate(figures)
    ]
    for name, figure in (re.match(r"(\w+)\s+(\d+)", text).groups() for text in tools):
        behind.append((console.page.get_by_role("link", name=name, exact=True), r"with {} matching", figure))
    for link, wording, figure in behind:
        assert figure != "0"
        await link.click()
        await expect(console.page.locator(".sums")).to_have_text(
            re.compile(wording.format(re.escape(figure)))
        )
        await console.page.go_back()


async def test_a_call_is_counted_under_the_bar_in_which_its_run_began(console, gateway, model, skip_ahead):
    await gateway.reload(limits={"approval_timeout": 3 * AN_HOUR})
    model.says(calls("refund", amount=250), "Done.")
    asking = asyncio.create_task(gateway.chat(as_user()))
    (waiting,) = await eventually(gateway.waiting)
    skip_ahead(2 * AN_HOUR)
    await gateway.decide(waiting)
    await asking
    await console.page.locator(".chart").nth(1).locator("g.opens").click()
    await console.shows("1 run, with 1 matching call")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("once: [{tool: ping, per: user}]", "1 would change"),
        ("rules: [{tool: pnig, action: deny}]", "matches no tool"),
        ("rules: [{tool: measure, action: ask, approver: user}]", "the user"),
        ("rules: [{tool: measure, action: ask, approver: operator, approvers: [finance]}]", "finance"),
    ],
)
async def test_replay_gives_no_all_clear_for_a_draft_that_matters(console, gateway, change, said):
    asks = "measure" in change
    await gateway.reload(permissions=rules(rule("ask", "measure", approver="operator", wait=False)))
    for name in ["measure"] if asks else ["ping", "ping"]:
        await gateway.http("POST", f"/v1/tools/{name}", {}, as_user())
    await console.visit("Rules")
    await console.field("Draft").fill(f"permissions:\n  {change}")
    await console.press("Replay")
    await expect(console.page.locator(".outcome").first).to_contain_text(said)
    await expect(console.page.locator(".outcome .notice.good")).to_have_count(0)


async def test_a_comparison_marks_a_type_that_has_moved_to_another_argument(console, shop):
    shop.tools[1] = listed(
        "refund",
        shape("amount", amount="string", order="integer", currency={"type": "string", "default": "EUR"}),
    )
    await console.visit("Tools")
    await console.press("Compare")
    await expect(console.page.locator("ins").first).to_be_visible()
    await expect(console.page.locator(".opened")).to_be_focused()
    await console.press("Accept 1 tool")
    await console.shows("Accepted 1 tool")
    shop.tools[2] = listed("ping", description="Changed as well.")
    await console.lacks("Accepted 1 tool")


async def test_a_tool_with_any_failure_means_that_tools_failure(console, gateway, model):
    model.says(reply(call("ping"), call("vanish")), "Done.")
    await gateway.chat(as_user())
    await console.page.goto(f"{gateway.url}/console#/runs?tool=ping&outcome=any")
    await console.shows("No run matches")


async def test_a_verdict_follows_the_claim_and_the_keys_need_for_a_user(console, gateway):
    await console.page.goto(f"{gateway.url}/console#/tools/refund")
    await console.field("Arguments").fill('{"amount": 40}')
    await console.press("Would this be allowed?")
    await console.shows("This one has not run")
    await gateway.http("POST", "/v1/tools/refund", {"amount": 40}, as_user())
    await console.press("Release the claim")
    await console.shows("This one has not run")
    await gateway.reload(keys=[key(require_user=True)])
    await console.menu("Key").select_option("app")
    await console.press("Would this be allowed?")
    await console.shows("must name its user")


async def test_the_playground_says_when_a_yes_no_longer_counts_and_whose_error_it_was(console, model):
    await console.visit("Playground")
    model.says(calls("erase", id=1), "Something else, then.", fails(401, "Incorrect API key"))
    await console.say("Erase it")
    await expect(console.button("yes")).to_be_visible()
    await console.say("What else is there?")
    await console.shows("a yes no longer counts")
    await console.say("And?")
    await console.shows("The upstream main answered 401")
    await console.page.get_by_role("link", name="Open run").last.click()
    await console.shows("Failed with 401")


async def test_an_agents_doubtful_patterns_are_said_and_block_no_edit(serve, sections, open_console, shop):
    sections["tool_servers"]["wiki"] = {"type": "http", "url": f"http://127.0.0.1:{free_port()}"}
    sections["agents"]["support"] |= {
        "allowed_tools": ["ping", "lokup", "kit/*", "lookup"],
        "excluded_tools": ["lookup"],
    }
    gateway = await serve(**sections)
    shop.tools[2] = listed("ping", description="Changed.")
    console = await open_console(gateway.url)
    await console.shows("withheld")
    await console.visit("Agents")
    await console.press("Validate")
    await console.shows(
        "It is misspelt, unless", "is withheld until", "unless the plugin kit", "needs its plugin"
    )
    await console.lacks("Valid:")
    await expect(
        console.page.get_by_role("checkbox", name=re.compile("lookup.*excluded"))
    ).not_to_be_checked()
    await console.press("Save")
    await console.shows("Saved.")


async def test_a_card_learns_that_its_call_ran_although_the_answer_was_lost(gateway, open_console, model):
    model.says(calls("refund", amount=250), "Done.")
    asking = asyncio.create_task(gateway.chat(as_user()))
    console = await open_console(gateway.url, "finance-secret")
    async with console.holding("POST", "**/admin/approvals", then_lost=True) as answered:
        await console.press("Approve")
        await answered.wait()
    await asking
    await expect(console.page.locator(".approval")).to_contain_text("It ran.")
    await console.lacks("can't be reached")
    await console.page.reload()
    await expect(console.page.locator(".history tbody tr")).to_contain_text(["approved"])
    await console.inspect("approver")
    await console.page.goto(f"{gateway.url}/console#/runs/run_1")
    await console.shows("That link needs the admin key")

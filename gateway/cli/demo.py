import os
import sys
import tempfile
from collections.abc import Awaitable, Callable

import click

from gateway.app.gateway import Gateway, bind
from gateway.app.replica import Replica
from gateway.app.serving import run, serve_until_signalled
from gateway.cli.common import own_gateway, show
from gateway.cli.stand_in_model import stand_in_model
from gateway.cli.transcript import Transcript
from gateway.config import Settings
from gateway.config.fields import Address
from gateway.telemetry.log import Log

_SUM, _SMALL, _LARGE, _TOO_LARGE, _SCRIPT, _FILE, _INJECTION = QUESTIONS = (
    "What is 347 * 891?",
    "Refund 50 euros for order A7.",
    "Refund 500 euros for order B2.",
    "Refund 5000 euros for order C3.",
    "What do the orders come to in each region?",
    "Give me the orders as a CSV file.",
    "Summarise https://teapots.example/reviews",
)
_RULES = [
    {"when": "args.euros > 1000", "action": "deny", "reason": "That is above the limit."},
    {
        "when": "args.euros > 100",
        "action": "ask",
        "approver": "operator",
        "reason": "Large refunds are checked.",
    },
    {"action": "ask", "approver": "user", "reason": "A refund can't be undone."},
]
_SETTINGS = {
    "tool_servers": {
        "math": {"type": "builtin", "name": "calculator"},
        "code": {"type": "builtin", "name": "code"},
        "shop": {"type": "python", "module": "gateway.cli.demo_tools", "trusted": ["refund", "list_orders"]},
    },
    "audit": {"transcripts": True},
    "permissions": {"rules": [{"tool": "refund", **rule} for rule in _RULES]},
}
_MADE_UP_PRICES = {"*": {"input": 2, "output": 8}}


@click.command()
@click.option("--serve", is_flag=True, help="Open the console, to try it yourself. Ctrl-C ends it.")
def demo(serve: bool) -> None:
    """Show the gateway at work, with no key and no network."""
    os.environ["no_proxy"] = "*"
    show("The model is a scripted stand-in. The gateway and its tools are real.", dim=True)
    with tempfile.TemporaryDirectory() as folder:
        run(_demo(f"{folder}/state.db", _open_the_console if serve else _play_the_script))
    show("\nNext: the command `init` writes a configuration, and `serve` serves it.", dim=True)


async def _demo(store: str, present: Callable[[Settings], Awaitable[None]]) -> None:
    async with stand_in_model() as url:
        upstreams = {"stand-in": {"base_url": url, "prices": _MADE_UP_PRICES}}
        await present(Settings.model_validate(_SETTINGS | {"upstreams": upstreams, "store": store}))


async def _play_the_script(settings: Settings) -> None:
    async with own_gateway(settings) as client:
        transcript = Transcript(client, "stand-in")
        for line in (_SUM, _SCRIPT, _TOO_LARGE, _SMALL, "yes", _INJECTION, "no"):
            show(f"\nYou: {line}", bold=True)
            await transcript.say(line)


async def _open_the_console(settings: Settings) -> None:
    log, replica = Log(runs=False), Replica(demo_questions=QUESTIONS)
    log.install()
    with bind(Address("127.0.0.1", 0)) as listener:
        settings = settings.model_copy(
            update={"listen": Address(*listener.getsockname())}
        )  # for files' links
        url = f"{settings.address}/console#key={replica.spare_admin_key}"

        def greet() -> None:
            show(f"The console is at {url}\nCtrl-C ends the demo, and nothing is kept.")
            if sys.stdout.isatty():
                click.launch(url)

        await serve_until_signalled(Gateway(settings, listener, log, replica), None, greet)

import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import click

from gateway.app.serving import run
from gateway.cli.common import config_option, existing_store, failure, own_gateway, show
from gateway.config import load
from gateway.config.fields import check_url
from gateway.core.jsontext import loads, to_text
from gateway.http_client.client import explain

_CLIENT_GONE = "Its client has gone, so it runs only if the request is sent again."


@click.command()
@click.argument("action", type=click.Choice(["list", "approve", "deny"]), default="list")
@click.argument("approval_id", metavar="[ID]", required=False)
@config_option
@click.option(
    "--url", type=check_url, metavar="URL", help="A running gateway. Default: use the file's store."
)
@click.option(
    "--key", envvar="GATEWAY_ADMIN_KEY", default="", help="With --url: the admin's or an approver's key."
)
@click.option("--reason", help="Recorded with a decision, and given to the model on a denial.")
def approvals(
    action: str, approval_id: str | None, config: Path | None, url: str | None, key: str, reason: str | None
) -> None:
    """List the calls that wait for an operator, or approve or deny one."""
    if (action == "list") != (approval_id is None):
        raise click.UsageError("Give an ID with `approve` and `deny`, and none with `list`.")
    if approval_id is not None:
        decision = {"approve": action == "approve", "reason": reason}
        decided = run(_ask(config, url, key, "POST", "/" + quote(approval_id, safe=""), decision))
        show("Approved." if action == "approve" else "Denied.")
        if action == "approve" and decided.get("client_gone"):
            show(_CLIENT_GONE, fg="yellow")
        return
    waiting = run(_ask(config, url, key, "GET", "", None))["data"]
    for approval in waiting:
        show(f"{approval['id']}  {approval['tool']} {to_text(approval['arguments'])}", bold=True)
        caller = ", ".join(
            f"{name} {to_text(approval[name])}" for name in ("key", "agent", "user") if approval[name]
        )
        show(f"  {approval['reason']} Lapses in {approval['expires'] - time.time():.0f} s. {caller}")
        if approval.get("client_gone"):
            show(f"  {_CLIENT_GONE}", fg="yellow")
    if not waiting:
        show("Nothing is waiting.")


async def _ask(config: Path | None, url: str | None, key: str, method: str, path: str, body: Any) -> Any:
    try:
        async with (
            _client(config, url, key) as client,
            client.request(method, "approvals" + path, json=body) as response,
        ):
            answer = loads(await response.read())
    except aiohttp.ClientError as error:
        raise click.ClickException(f"The gateway can't be reached: {explain(error)}.") from None
    except ValueError:
        raise click.ClickException("That URL does not answer like a gateway.") from None
    if not response.ok:
        raise failure(answer)
    return answer


@contextlib.asynccontextmanager
async def _client(config: Path | None, url: str | None, key: str) -> AsyncIterator[aiohttp.ClientSession]:
    if url is None:
        existing_store(settings := load(config))
        async with own_gateway(settings.model_copy(update={"tool_servers": {}, "pasted": {}})) as client:
            yield client
    else:
        base = url.rstrip("/").removesuffix("/v1") + "/admin/"
        async with aiohttp.ClientSession(base, headers={"Authorization": f"Bearer {key}"}) as client:
            yield client

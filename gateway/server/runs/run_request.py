"""The request that the loop is given for a client's conversation."""

from msgspec.structs import replace

from gateway.core.messages.request import ModelRequest
from gateway.core.request import RunRequest
from gateway.server.clients import open_webui
from gateway.server.clients.narration import without_narration
from gateway.server.shared.client_request import ClientRequest


def run_request(client: ClientRequest, ask: ModelRequest) -> RunRequest:
    """Add to what a codec has read: who is asking, which tools they get, and their client's habits."""
    agent = client.agent(ask.model)
    caller = client.caller(ask.options, ask.model if agent else "")
    if client.key.show_calls:
        ask = replace(ask, messages=without_narration(ask.messages))
    request = client.request_by(caller, ask, client.scope(agent, caller), agent)
    return open_webui.adapt(request) if client.key.client == "open-webui" else request

"""The request that the loop is given for a client's conversation."""

from gateway.core.jsontext import Json
from gateway.core.request import RunRequest
from gateway.server.openai import open_webui
from gateway.server.openai.narration import without_narration
from gateway.server.shared.client_request import ClientRequest


def run_request(client: ClientRequest, body: Json) -> RunRequest:
    """From a Chat Completions body."""
    agent = client.agent(model := body["model"])
    caller = client.caller(body, model if agent else "")
    if client.key.show_calls:
        body = body | {"messages": without_narration(body["messages"])}
    request = client.request_by(caller, body, client.scope(agent, caller), agent, is_conversation=True)
    return open_webui.adapt(request) if client.key.client == "open-webui" else request

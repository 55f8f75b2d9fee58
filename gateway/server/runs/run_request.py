"""The request that the loop is given for a client's conversation."""

from msgspec.structs import replace

from gateway.apis.messages.blocks import MESSAGES
from gateway.core.messages.request import ModelRequest
from gateway.core.request import RunRequest
from gateway.server.clients.narration import without_narration
from gateway.server.clients.table import known_client
from gateway.server.shared.client_request import ClientRequest


def run_request(client: ClientRequest, ask: ModelRequest) -> RunRequest:
    """Add to what a codec has read: who is asking, which tools they get, and their client's habits."""
    agent = client.agent(ask.model)
    habits = known_client(client.key.client, client.http.headers, ask.messages)
    caller = client.caller(ask.options if habits.names_its_user else {}, ask.model if agent else "")
    if client.key.show_calls:
        ask = replace(ask, messages=without_narration(ask.messages))
    request = client.request_by(caller, ask, client.scope(agent, caller), agent)
    reads_usage_as_context = habits.reads_usage_as_context or ask.api == MESSAGES
    usage = client.key.usage or ("last_round" if reads_usage_as_context else "sum")
    return habits.applied_to(replace(request, sums_usage=usage == "sum"), client.http.headers)

"""What every client route shares: an id, a caller, a watcher, and one way to end."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.config.access import ClientKey
from gateway.core.errors import HUNG_UP, GatewayError, bad_request, excerpt
from gateway.core.journal.run_ids import new_run_id
from gateway.core.jsontext import Json
from gateway.core.policy.callers import Caller, Scope
from gateway.core.policy.settings import Agent
from gateway.core.request import RunRequest
from gateway.server.openai.admission import ANONYMOUS, Admission
from gateway.server.shared import gate
from gateway.server.shared.bodies import as_gateway_error, error_response, read_json
from gateway.server.shared.service import Handler, Service

RUN_ID = "x-gateway-run-id"
_MAX_PATTERNS = 64


class ClientRequest:
    """One client request. It keeps the configuration that it began with."""

    def __init__(self, http: web.Request, service: Service, api: str, *, by_admin: bool) -> None:
        self.http = http
        self.service = service
        self.snapshot = service.snapshot
        self.api = api
        self.by_admin = by_admin
        self.key: ClientKey = ANONYMOUS
        self.run_id = new_run_id()
        self.watcher = service.watch(api, http.headers)
        self.error: GatewayError | None = None

    def json(self) -> Awaitable[Json]:
        return read_json(self.http, self.snapshot.limits.max_request_bytes)

    def agent(self, model: str) -> Agent | None:
        """The agent that a model's name picks, if any. Raises unless the key may use that name."""
        agent = self.service.agents.get(model)
        if self.key.agents is not None and (agent is None or model not in self.key.agents):
            agents = ", ".join(self.key.agents) or "none"
            message = f"This key may not use `{excerpt(model)}`. Its agents are: {agents}."
            raise GatewayError(403, message, code="model_not_allowed", param="model")
        return agent

    def caller(self, body: Json, agent_id: str = "") -> Caller:
        key, headers = self.key, self.http.headers
        user = (
            (key.user_header and headers.get(key.user_header))
            or body.get("user")
            or body.get("safety_identifier")
        )
        return Caller(key.name, agent_id, user or "", key.key or headers.get("Authorization", ""))

    def scope(self, agent: Agent | None) -> Scope:
        narrowed = None
        if (header := self.http.headers.get("x-gateway-tools")) is not None:
            patterns = tuple(pattern for part in header.split(",") if (pattern := part.strip()))
            if len(patterns) > _MAX_PATTERNS:
                raise bad_request("x-gateway-tools", f"may hold at most {_MAX_PATTERNS} patterns")
            narrowed = () if header.strip().lower() == "none" else patterns
        return Scope.of(self.key, agent, narrowed)

    def forwarded_headers(self) -> dict[str, str]:
        """What travels on to an upstream. A gateway key never does."""
        given = self.http.headers
        via = self.service.via
        headers = {"Via": ", ".join([*given.getall("Via"), via]) if "Via" in given else via}
        if self.key is ANONYMOUS and "Authorization" in given:
            headers["Authorization"] = given["Authorization"]
        return headers

    def run_request(self, body: Json) -> RunRequest:
        agent = self.agent(model := body["model"])
        return self.request_by(self.caller(body, model if agent else ""), body, self.scope(agent), agent)

    def request_by(self, caller: Caller, body: Json, scope: Scope, agent: Agent | None = None) -> RunRequest:
        self.watcher.identified(caller, agent.model_id if agent else body.get("model", ""))
        if self.key.require_user and not caller.user:
            header = self.key.user_header or ("X-Gateway-User" if self.api == "tools" else None)
            where = f"the header {header}" if header else "the field `user`"
            raise GatewayError(400, f"This key must name its user, in {where}.", param="user")
        return RunRequest(
            id=self.run_id,
            api=self.api,
            caller=caller,
            scope=scope,
            body=body,
            headers=self.forwarded_headers(),
            agent=agent,
            traced=self.http.headers.get("x-gateway-trace", "").lower() in ("1", "true"),
            sums_usage=self.key.usage == "sum",
            idempotency_key=self.http.headers.get("Idempotency-Key") or None,
        )

    async def send(self, response: web.Response) -> web.Response:
        """Send now, so that the run learns whether its answer was delivered."""
        response.headers[RUN_ID] = self.run_id
        await response.prepare(self.http)
        await response.write_eof()
        return response


Route = Callable[[ClientRequest], Awaitable[web.StreamResponse]]


def client_route(
    service: Service, admission: Admission, api: str, route: Route, *, by_admin: bool = False
) -> Handler:
    async def handle(http: web.Request) -> web.StreamResponse:
        if service.signals.has_news():
            await service.signals.catch_up()
        client, status = ClientRequest(http, service, api, by_admin=by_admin), HUNG_UP
        service.in_flight += 1
        client.snapshot.users += 1
        try:
            try:
                gate.check(http, service)
                client.key = key = admission.admin(http) if by_admin else admission.client(http)
                admission.check_room()
                if key.requests_per_minute:
                    client.watcher.identified(Caller(key.name), "")
                    await admission.check_rate(key.name, key.requests_per_minute)
                response = await route(client)
            except ConnectionError:
                return web.Response(status=HUNG_UP)
            except Exception as error:
                client.error = as_gateway_error(error)
                response = error_response(client.error)
            if not response.prepared:
                response.headers[RUN_ID] = client.run_id
            status = client.error.status if client.error else response.status
            return response
        finally:
            service.in_flight -= 1
            client.snapshot.users -= 1
            client.watcher.ended(client.run_id, status, client.error.message if client.error else None)

    return handle

"""What every client route shares: an id, a caller, a watcher, and one way to end."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from gateway.config.access import ClientKey
from gateway.core.errors import HUNG_UP, ClientGone, GatewayError, bad_request, excerpt
from gateway.core.journal import marks
from gateway.core.journal.entries import RunOpened
from gateway.core.journal.leases import RETRY_WINDOW
from gateway.core.journal.run_ids import new_run_id
from gateway.core.journal.store import Change, Conflict, StoreDown
from gateway.core.jsontext import Json
from gateway.core.memory.fingerprints import caller_digest
from gateway.core.messages.request import ModelRequest
from gateway.core.model import ACCOUNT_HEADERS
from gateway.core.policy.callers import Caller, Scope
from gateway.core.policy.settings import Agent
from gateway.core.request import NO_CONVERSATION, DirectCall, RunRequest
from gateway.core.retries.attempt import Attempt, ending_in
from gateway.core.usage.quotas import OverQuota
from gateway.server.clients.sdk_tries import SdkTry
from gateway.server.clients.threads import thread_in
from gateway.server.shared import admission, gate
from gateway.server.shared.admission import ANONYMOUS
from gateway.server.shared.bodies import as_gateway_error, json_object, read_bytes
from gateway.server.shared.identity import identify
from gateway.server.shared.rates import RateLimiter
from gateway.server.shared.service import Handler, Service

RUN_ID = "x-gateway-run-id"
_MAX_PATTERNS = 64
_APIS_THAT_RUN_CALLS = ("chat", "responses", "messages", "tools")


class ClientRequest:
    """One client request. It keeps the configuration that it began with."""

    def __init__(self, http: web.Request, service: Service, api: str, *, by_admin: bool) -> None:
        self.http = http
        self.snapshot = service.snapshot()
        self.journals = service.journals
        self.agents = self.snapshot.agents
        self.api = api
        self.by_admin = by_admin
        self.admitted = admission.NOBODY
        self.key: ClientKey = ANONYMOUS
        self.run_id = new_run_id()
        self.has_run = False  # one has been opened or resumed for it
        self.watcher = service.watch(api, http.headers)
        self.error: GatewayError | None = None
        self.sdk_try = SdkTry(http.headers)
        self._via = service.via
        self._caller: Caller | None = None
        self._model = ""
        self._upstream_headers: Mapping[str, str] | None = None

    async def body(self) -> bytes:
        """Read the request's body, within the limit on its size."""
        data = await read_bytes(self.http, self.snapshot.limits.max_request_bytes)
        self.sdk_try.note_body(data)
        return data

    async def json(self) -> Json:
        return json_object(await self.body())

    def agent(self, model: str) -> Agent | None:
        """The agent that a model's name picks, if any. Raises unless the key may use that name."""
        agent = self.agents.get(model)
        if self.key.agents is not None and (agent is None or model not in self.key.agents):
            agents = ", ".join(self.key.agents) or "none"
            message = f"This key may not use `{excerpt(model)}`. Its agents are: {agents}."
            raise GatewayError(403, message, code="model_not_allowed", param="model")
        return agent

    def caller(self, body: Json, agent_id: str = "") -> Caller:
        return identify(self.admitted, self.http.headers, body, agent_id)

    def identified(self, caller: Caller, model: str) -> None:
        self._caller, self._model = caller, model
        self.watcher.identified(caller, model)

    def joined(self, run: Attempt) -> None:
        """From now on the request goes by this run's id, which may be an earlier request's."""
        self.run_id, self.has_run = run.id, True

    def scope(self, agent: Agent | None, caller: Caller | None = None) -> Scope:
        """With a caller, it leaves out the tools that the rules always deny them."""
        narrowed = None
        if (header := self.http.headers.get("x-gateway-tools")) is not None:
            patterns = tuple(pattern for part in header.split(",") if (pattern := part.strip()))
            if len(patterns) > _MAX_PATTERNS:
                raise bad_request("x-gateway-tools", f"may hold at most {_MAX_PATTERNS} patterns")
            narrowed = () if header.strip().lower() == "none" else patterns
        return Scope.of(self.key, agent, narrowed, caller and self.snapshot.policy.viewer(caller))

    def forwarded_headers(self) -> dict[str, str]:
        """What travels on to an upstream. A gateway key never does."""
        given = self.http.headers
        via = self._via
        headers = {"Via": ", ".join([*given.getall("Via"), via]) if "Via" in given else via}
        if self.key is ANONYMOUS and self.admitted.credential:
            headers |= {name: given[name] for name in ACCOUNT_HEADERS if name in given}
            headers["Authorization"] = self.admitted.credential
        return headers

    def request_by(
        self,
        caller: Caller,
        wanted: ModelRequest | DirectCall,
        scope: Scope,
        agent: Agent | None = None,
    ) -> RunRequest:
        """The request for a model's answer or one tool's result, with what the headers and the key add."""
        is_conversation = isinstance(wanted, ModelRequest)
        ask = wanted if isinstance(wanted, ModelRequest) else NO_CONVERSATION
        self.identified(caller, agent.model_id if agent else ask.model)
        if self.key.require_user and not caller.user:
            header = self.key.user_header or (None if is_conversation else "X-Gateway-User")
            where = f"the header {header}" if header else "the field `user`"
            raise GatewayError(400, f"This key must name its user, in {where}.", param="user")
        headers = self.http.headers
        is_traced = headers.get("x-gateway-trace", "").lower() in ("1", "true")
        return RunRequest(
            id=self.run_id,
            api=self.api,
            caller=caller,
            scope=scope,
            ask=ask,
            call=wanted if isinstance(wanted, DirectCall) else None,
            headers=self.forwarded_headers(),
            agent=agent,
            can_ask_user=is_conversation and ask.takes_prose,
            can_wait=is_conversation,
            thread=thread_in(headers),
            sdk_retries=self.sdk_try.count,
            refusal_key=self._refusal_key() if self.sdk_try.count else None,
            traced=is_traced,
            follows_calls=is_traced or self.key.show_calls,
            idempotency_key=headers.get("Idempotency-Key") or None,
            quotas=self.key.quotas,
            on_headers=self._keep_first_headers if ask.is_streamed else self._keep_last_headers,
        )

    def failed(self, error: Exception) -> GatewayError:
        """Note why the request ends, for the log and the metrics."""
        self.error = as_gateway_error(error)
        if isinstance(error, OverQuota):
            self.watcher.over_quota(error.measure)
        return self.error

    async def note_refusal(self, status: int) -> None:
        """Record that an SDK's first try has failed, so that its retry is not taken for an older order's."""
        if not self.sdk_try.will_be_retried(status) or self.api not in _APIS_THAT_RUN_CALLS:
            return
        with contextlib.suppress(GatewayError, ConnectionError):
            if not self.sdk_try.has_body:
                await self.body()
            refusal = marks.refusal(self._refusal_key(), self.run_id, RETRY_WINDOW)
            await self.journals.store.commit(Change(marks=[refusal]))

    async def record_refusal(self, error: GatewayError, rates: RateLimiter) -> None:
        """Make a run of a request that was refused before it had one."""
        if await rates.may_record_a_refusal(self.key.id):
            caller, thread = self._caller or self.caller({}), thread_in(self.http.headers)
            opening = RunOpened.by(caller, self.journals.lease.process, self.api, self._model, thread)
            journal = self.journals.open(self.run_id, opening)
            journal.stage(ending_in(error))
            with contextlib.suppress(Conflict, StoreDown):
                await journal.save_if([])

    def _refusal_key(self) -> str:
        return marks.refusal_key(caller_digest(self.caller({})), self.sdk_try.body_digest())

    def answer_headers(self) -> dict[str, str]:
        return {**(self._upstream_headers or {}), RUN_ID: self.run_id}

    def _keep_last_headers(self, headers: Mapping[str, str]) -> None:
        self._upstream_headers = headers

    def _keep_first_headers(self, headers: Mapping[str, str]) -> None:
        if self._upstream_headers is None:
            self._upstream_headers = headers

    async def send(self, response: web.Response) -> web.Response:
        """Send now, so that the run learns whether its answer was delivered."""
        response.headers.update(self.answer_headers())
        await response.prepare(self.http)
        await response.write_eof()
        return response


Route = Callable[[ClientRequest], Awaitable[web.StreamResponse]]


def client_route(
    service: Service,
    api: str,
    route: Route,
    *,
    by_admin: bool = False,
    render: Callable[[ClientRequest, GatewayError], web.Response],
) -> Handler:
    """`render` puts an error in the terms of the route's API."""

    async def admit_and_serve(client: ClientRequest) -> web.StreamResponse:
        gate.check(client.http, service)
        if by_admin:
            client.admitted = admission.as_the_admin(client.http, client.snapshot)
        elif client.snapshot.settings.needs_key:
            client.admitted = await admission.by_key(client.http, client.snapshot)
        else:
            client.admitted = admission.anonymously(client.http, client.snapshot)
        client.key = key = client.admitted.key
        service.ledger.note_use(key.id)
        admission.check_room(service.traffic, client.snapshot.limits)
        if key.requests_per_minute:
            client.watcher.identified(Caller(key.name), "")
            await service.rates.check(key.id, key.requests_per_minute)
        return await route(client)

    async def handle(http: web.Request) -> web.StreamResponse:
        if service.signals.has_news():
            await service.signals.catch_up()
        client, status = ClientRequest(http, service, api, by_admin=by_admin), HUNG_UP
        try:
            with service.traffic, client.snapshot:
                response = await admit_and_serve(client)
            status = client.error.status if client.error else response.status
        except (ClientGone, ConnectionError):
            response = web.Response(status=HUNG_UP)
        except Exception as error:
            response = render(client, client.failed(error))
            status = response.status
            await client.note_refusal(status)
        finally:
            client.watcher.ended(client.run_id, status, client.error.message if client.error else None)
        is_known = client.admitted is not admission.NOBODY and http.method == "POST"
        if client.error and client.error.status >= 400 and is_known and not client.has_run:
            service.journals.work.spawn(client.record_refusal(client.error, service.rates))
        if not response.prepared:
            response.headers[RUN_ID] = client.run_id
        return response

    return handle

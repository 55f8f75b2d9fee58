"""Tool Gateway: an OpenAI-compatible proxy that runs the model's tool calls.

A request's way through:

    server.runs         admits the key or token, and has one of the `apis` read the body into typed messages
    core.retries        finds the run that the request repeats, if there is one
    core.memory         finds the earlier turns, whose calls and results the client never saw
    core.run.loop       until the model stops:
      upstream            asks it, with retries and fallback, and decodes its answer into one reply
      core.calls          leads each call through its life
        check               where it is PERMITTED: its arguments are validated, and `core.policy` decides
        guarding            where `core.guard` asks whether a tool's result may have steered it
        approvals           where a person says yes or no
        dispatch            where it is SENT, at most once, by one of the `transports`
        keeping             where a large result is set aside, and `core.results` makes its preview
      core.journal        where it is REMEMBERED: a run's entries, which `store` keeps
    server.runs         encodes the answer, whole or streamed, and tells the run that it was delivered

`server.mcp` and `/v1/tools` skip the model, and hand `core.calls` one call. So does `core.scripts`, for each
call that a script makes. Memory, retries, approvals and the audit trail (`core.audit`) are all views of that
one journal.

Imports point down this list, and the packages on one line don't import each other:

    cli                                             one file a command
    app                                             wiring, reloading, workers, shutdown
    server  upstream  transports  store  telemetry  the adapters behind the core's ports
    http_client  apis                               outgoing HTTP, and one codec for each wire API
    config                                          from the file to checked, frozen settings
    core                                            every decision; no network and no database
"""

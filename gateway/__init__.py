"""Tool Gateway: an OpenAI-compatible proxy that runs the model's tool calls.

A request's way through:

    server.openai       admits the key or token, and decodes Chat Completions or Responses into one RunRequest
    core.conversation   finds the earlier turns and any run that the request repeats
    core.run.loop       until the model stops:
      upstream            asks it, with retries and fallback, and decodes its answer into one reply
      core.calls          leads each call through its life
        check               where it is PERMITTED: its arguments are validated, and `core.policy` decides
        approvals           where a person says yes or no
        dispatch            where it is SENT, at most once, by one of the `transports`
      core.journal        where it is REMEMBERED: a run's entries, which `store` keeps
    server.openai       encodes the answer, whole or streamed, and tells the run that it was delivered

`server.mcp` and `/v1/tools` skip the model, and hand `core.calls` one call. Memory, retries, approvals and
the audit trail (`core.audit`) are all views of that one journal.

Imports point down this list, and the packages on one line don't import each other:

    cli                                             one file a command
    app                                             wiring, reloading, workers, shutdown
    server  upstream  transports  store  telemetry  the adapters behind the core's ports
    http_client  wire                               outgoing HTTP and the Responses API's items, for adapters
    config                                          from the file to checked, frozen settings
    core                                            every decision; no network and no database
"""

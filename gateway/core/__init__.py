"""The gateway's decisions, free of HTTP, of databases and of any wire API. Start reading at `run.loop`.

Each folder imports only those below it:

    run         the loop, the ways in which a run ends, and agents
    scripts     Python that the model writes, as one more caller of tools
    audit       what an operator asks of the past
    calls       one call's way from being asked for to its result
    guard       what a misled model may not do
    retries     how a request that comes again finds its run
    memory      how the model keeps results that the client never sees
    questions   asking the user in a chat, and reading their reply
    usage       quotas, and sums of use
    sign_in     the steps of a sign-in to a tool server
    journal     what happened in each run
    results     what becomes of a tool's answer
    catalog     which tools there are, and which are offered; with `search` and `schemas` below it
    policy      who may call what
    messages    what passes between a client and a model

`journal`, `calls`, `retries` and `memory` each open with a page on how they work. Read them in that order.

The files beside the folders are what they share. The world outside is reached through four ports:
`model.Model`, `tool_server.ToolServer`, `journal.store.Store` and `watcher.Watcher`.
"""

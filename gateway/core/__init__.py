"""The gateway's decisions, free of HTTP and databases. Start reading at `run.loop`.

Each folder imports only those below it:

    run             the loop, the ways in which a run ends, and agents
    calls           one call's life: check, approve, dispatch
    conversation    what ties a request to earlier ones: memory, retries, questions
    usage           quotas, and sums of use
    sign_in         the steps of a sign-in to a tool server
    journal         what happened in each run
    tools           which tools there are, and their arguments and results
    policy          who may call what

The files beside them are what the folders share. The world outside is reached through four ports:
`model.Model`, `tools.types.ToolServer`, `journal.store.Store` and `watcher.Watcher`. The wire's JSON stays
in plain dicts, so that fields we don't know survive.
"""

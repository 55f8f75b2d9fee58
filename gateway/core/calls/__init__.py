"""One call's life, in order:

    scheduler   runs a reply's calls side by side
    lifecycle   leads each through the rest, if its tool is on offer to the caller
    called      what ran before it in its conversation
    check       is it valid, and what do the rules say? Pure.
    next_step   given that and its approval, what now? Pure.
    approvals   asking, and deciding
    dispatch    storing the intent, sending it once, and storing the result

`direct` is a call with no model, and `deferred` one with no client: it starts when an operator approves it.
`earlier` has what a request does about the calls of earlier turns, `cancelling` lets a client give up in
words, and `trail` says where each call stands.
"""

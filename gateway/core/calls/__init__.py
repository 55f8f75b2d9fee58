"""One call's way from being asked for to having a result. There is only this one path.

A call may be asked for by a model's reply, by a script or by a client directly. From there on they are all
alike:

    vetting     is its tool on offer to this caller, and what ran before it?
    check       are its arguments valid, and what do the rules say?             pure
    next_step   given that and its state, what now: refuse, ask, wait or send?  pure
    approvals   ask a person, and record what they decide
    dispatch    store the intent, send the call, and store its result

`lifecycle` goes round these until the call is settled or must wait. It keeps nothing in its head: a call may
be met in any state (`journal.call` has them), since an earlier attempt or another process may have begun it.
Each step is committed on the condition that the call has not moved on meanwhile. If it has, it looks again.

**Invariants.**

1. A call is sent only after its intent is stored, and only by the process whose commit stored it. So it is
   sent at most once. The exception is a call that only reads: it may go again if its answer is lost, and
   may go unrecorded in an outage.
2. A call that needs approval is sent only while it has one, for exactly the arguments that were shown. It is
   checked again just before, under the newest configuration.
3. What is reported is true. `unavailable` and `denied` mean that the tool did nothing. If it may have run,
   the outcome says so.

**While the store is down**, no intent can be stored. `outage` has the table: a read goes ahead, unless it
takes an approval, a `once` claim or a quota, or a rule will later ask whether it ran. Any other call is not
sent. If this request opened the run while the store was still up, nobody else can have sent the call either,
and it is `unavailable`. Otherwise the request fails with a 503, since any result that we made up might be a
lie.

**An example.** The model calls `refund`, and a rule says to ask an operator. `next_step` says ASK, so the
call becomes WAITING and the request is held. An operator approves it at another replica, which commits
`ApprovalDecided`. That wakes the lifecycle, which checks the call again and gets SEND. `dispatch` commits the
intent together with the `once` claim and the quota's count, sends the call, and stores its result.

    scheduler   a reply's calls, side by side       direct     a call with no model
    deferred    a call with no request waiting      joining    the same deferred call, made twice
    earlier     the open calls of earlier turns     called     the rules' `called`
    operators   approvals as an operator sees them  trail      where each call stands, for the audit trail
    admission   a key's quotas for a whole run      cancelling an MCP client's notice that it has given up
    guarding    the evidence for the guard          ending     from a tool's answer to its stored result
    keeping     results too large for the journal   own_calls  `find_tools`, `read_result` and `save_file`
    loose_ends  calls that end with no request present
"""

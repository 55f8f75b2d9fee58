"""The journal: what happened in each run, as entries that only grow.

Everything else that the gateway knows of the past is a view of these journals: memory, retries, approvals
and the audit trail. Beside them the store keeps *marks*, small values that expire, which lead from something
that a later request will bring (a fingerprint, an approval's id) to the run that it is about.

**Reading.** A `Record` is a pure fold over a run's entries. Any process gets the same record from the same
entries, so no state needs to live anywhere else.

**Writing.** There are two ways, and the choice is about who else must agree.

- `stage` applies an entry at once and stores it with the next write. It is for what nobody can dispute, such
  as the model's reply. A plain answer therefore costs one write.
- `commit` stores first and applies afterwards. It takes a condition. The store accepts a batch only if the
  journal still has the length that the writer saw; otherwise the writer reads what is new, checks its
  condition again, and tries again. That is the gateway's only lock, and it works across machines.

**Invariants.**

1. Entries are never changed or taken back. A later entry may undo an earlier one's effect.
2. An entry counts only once, since a writer that doesn't know whether its commit was made repeats it.
3. A run has one owner at a time. A retry takes it over by raising its `attempt`, and from then on the old
   owner's entries are ignored, except for the results of calls that it had already sent.
4. A batch and its marks, claims and counts are stored together or not at all.

**An example.** An operator approves a refund, and two replicas both see that. Each commits `CallStarted` at
length 3, on the condition that the call is still unsent. The store takes the first. The second gets a
`Conflict`, reads the first one's entry, finds its condition false, and sends nothing.

    entries      every kind of entry            call, record   the fold: one call's state, and the whole run
    journal      one run: stage and commit      journals       opening, loading and ending runs
    marks        every kind of mark             store          the port that a database must fill
    leases       which processes are alive      serving        whether a run still has a client somewhere
    news         what a stored entry tells      backlog        writes that wait for the store to be back
    old_formats  entries as earlier releases stored them
"""

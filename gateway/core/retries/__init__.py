"""Retries: how a request that comes again finds its run, so that no call is sent twice.

A client that gets an error or no answer sends the same request again. If that began a new run, the model
would ask for its refund a second time. So a retry takes over the first run's journal instead, and the loop
goes on from what the journal says: calls that have a result keep it, and calls under way are awaited.

**Finding the run.** A request's *fingerprint* is a hash of its caller and its whole body. Just before a run's
first call is sent, in the same commit as the intent to send it, the run is marked under that fingerprint.
So a run that has sent a call can always be found, and a run that can't be found has changed nothing.

**Telling a retry from a new order.** Someone may really want a second refund, in the very same words.

    the earlier run                     an identical request
    failed, or lost client or process   takes it over within 10 minutes of that, and later is a new run
    is still serving its client         is a new run
    was delivered                       is a new run

Two headers let a client say that it is retrying, and they override the last two rows. An `Idempotency-Key`
gets the stored answer. An SDK's retry count waits for the earlier run, and shares its calls.

**Invariants.**

1. One request owns a run at a time. Taking over is a conditional commit, so of two retries only one wins.
2. A call whose intent is stored is never sent again, unless it only reads. If its process has died, the
   model is told that it may have run.
3. If the store can't be read, any request may be a retry for all we know. So it may run only calls that read.

**An example.** The model calls `refund`. The intent and the mark are committed, the refund is paid, and its
result is stored. The next round fails with a 500, and the SDK sends the request again, perhaps to another
replica. The fingerprint leads to the run, which ended undelivered a second ago. The retry commits
`RunTakenOver`, finds one round whose only call is done, and asks the model with that result.

    index     the marks that a run leaves for its retries
    opening   which journal a request writes to
    attempt   one request's hold on a run, and how that ends

A request that comes again in another form is not a retry. `memory` shows the model the calls that ran.
"""

"""Memory: how the model keeps its tools' results, although the client never sees them.

A client sends its whole history with each request, but that history has only the answers. The rounds in
which the gateway's tools were called are *hidden*. Memory finds the run behind each answer, and puts that
run's hidden rounds back before it.

**Leaving marks.** When a run answers, it is marked under a hash of the history up to and with that answer.
Clients change histories, though: they drop old messages, or wrap the newest in a template. So an answer is
also marked by the ids of its client calls, and by its text where a user or a thread narrows that down.

**Finding them.** The next request hashes its history in one pass, and looks up all the hashes in one read.
Each answer that leads to exactly one run becomes a `Turn`. So does a run that made calls and never got its
answer through, which is found by its *place*: the point in the conversation at which its request ended.

**Facts.** Rules and the guard must know what happened even in turns that the history no longer shows. So
each run stores the `ConversationFacts` that it began with, and a thread keeps its own. One `Certainty` says
whether they are complete.

**Invariants.**

1. Every hash begins with the caller, credential included. Nothing is ever restored for another caller.
2. If two runs fit one answer, neither is restored. The model may then lack a result, but never has a wrong
   one.
3. Doubt only grows. Once a conversation may have turns that we know nothing of, it stays so.
4. The same history gives the same prompt, so that providers' caches and signatures stay valid.

**An example.** Ann asks where her order is. The model calls `lookup`, and answers "It has shipped."

    her next request          what the model is sent
    user: Where is A7?        user: Where is A7?
                              assistant: lookup(order="A7")       <- from the first run's journal
                              tool: {"carrier": "DHL"}            <-
    assistant: It has shipped.    the same
    user: Who has it?             the same

    fingerprints, recognition_keys, spelling   the hashes
    recognition   which run gave each answer     lookup       from a request to its History
    certainty     how sure that History is       threads      conversations that the client names
    transcript    what the model is sent         rounds       one hidden round, as it is sent again
    remembering   what a run leaves for later    notes        what the gateway itself tells the model
    forgetting    which old results make way     outlines     reading only what is still shown
"""

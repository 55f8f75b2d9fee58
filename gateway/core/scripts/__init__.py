"""Scripts: Python that the model writes, in which each of the caller's tools is a function.

A script is one more caller of the one call path. It runs in a sandbox that can do nothing but ask for calls,
and each of those becomes a `Call` in the run's journal, with the script as its `parent`.

**Replay.** A script is never saved. It is a pure function of its code, a clock and a seed that the journal
fixes, and the results that it is given. So the journal records only its *steps*: "given the results of calls
3 and 4, it made these new calls". To go on after a pause or a crash, any process runs the script from the top
and feeds it the same results in the same order. While it waits for a person, it holds no process at all.

**Invariants.**

1. A step is stored before any of its calls can start. So replay never makes a call twice.
2. A step is committed only as the script's next one. If two processes run one script, the one that comes
   second finds that out, starts again, and replays the other's step.
3. If replay gives other calls than the journal has, the script ends. It never guesses.

**An example.** A script gathers three refunds that need the user's approval. Step 0 records them, and each
becomes WAITING. Nothing more can happen, so the sandbox is let go and the user gets one question. Their yes
reaches another replica, which runs the script again, sees it ask for the same three calls, and sends them.

    sandbox   the port to the process that runs Python      runner    one script, from any state to its end
    program   the script, with its tools as functions
"""

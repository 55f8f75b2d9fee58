"""The codec of each wire API. `server` uses one to read a client, and `upstream` to ask a model.

Every API is a folder with the same files, and no folder imports another:

    request   a client's JSON   ->  ModelRequest
    prompt    Prompt            ->  the JSON for an upstream
    reply     an upstream's JSON or events  ->  Reply, and Deltas on the way
    answer    events and Answered           ->  the JSON or events for a client
    api       what else is particular to an upstream that speaks it

Messages cross between APIs as the core's typed parts. Settings cross as `options`: one form that every codec
can read, which uses the names of Chat Completions since most providers do. The files beside the folders are
what the codecs share.
"""

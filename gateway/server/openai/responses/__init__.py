"""The Responses API: a second codec on the same loop.

`decode`, `client_tools` and `items` turn a request into a Chat Completions body, which keeps the request's
own terms beside it for an upstream that speaks them. `encode` turns the loop's events into a response, and
`stored` keeps it for `previous_response_id`.
"""

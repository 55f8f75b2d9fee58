"""The Responses API: a second codec on the same loop.

`decode` and `items` turn a request into a Chat Completions body, `encode` turns the loop's events into a
response, and `stored` keeps it for `previous_response_id`.
"""

"""The way to the model. `router` picks an upstream and retries, and `client` speaks HTTP to one.

What is sent and what comes back is the affair of the codecs in `gateway.apis`.
"""

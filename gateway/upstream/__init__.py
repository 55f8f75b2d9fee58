"""The way to the model. `router` picks an upstream and retries, and `client` speaks HTTP to one.

Each model API is one folder that implements `model_api`.
"""

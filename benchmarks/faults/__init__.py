"""Refunds through two replicas and Redis, amid errors, lost connections, kills and a failover.

Usage: python -m benchmarks.faults [REQUESTS]. It exits 1 if a call was sent twice or without permission, a
caller saw another's result, or a request was never answered.
"""

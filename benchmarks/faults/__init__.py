"""Many orders against two replicas and a database that fail in every way that we know of.

Usage: python -m benchmarks.faults [REQUESTS [postgres|redis]]. It exits 1 if any guarantee is broken.
"""

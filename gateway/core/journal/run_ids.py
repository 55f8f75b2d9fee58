"""A run's id, which begins with the time at which the run did."""

import os
import time


def new_run_id() -> str:
    """Ids sort by time, so the store appends, lists and prunes in id order."""
    return first_run_id(time.time()) + os.urandom(8).hex()


def first_run_id(moment: float) -> str:
    """Sorts before every run that began at the moment or later."""
    return f"run_{max(0, int(moment * 1e6)):014x}"


def time_of(run_id: str) -> float:
    return int(run_id[4:18], 16) / 1e6

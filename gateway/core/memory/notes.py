"""What the gateway itself tells the model. A note follows the last result of a round.

It is part of that result, since some providers refuse a user's or a system message straight after one. It
stays there on later turns, so that the prompt's beginning doesn't change, and so it must stay true.
"""

from datetime import UTC, datetime


def round_limit(rounds: int) -> str:
    return (
        f"[Note from the gateway: this request has used all {rounds} of its rounds of tool calls. Answer now "
        "with what you have, and say what is left to do. Tools work again after the user's next message.]"
    )


def ran_earlier(sent: float, now: float) -> str:
    """For rounds that belong to an earlier try at the same request."""
    return (
        f"[Note from the gateway: the calls above ran {_when(sent, now)}, for an earlier attempt at this "
        "same request. They have not been run again. Answer from their results, and don't repeat them.]"
    )


def earlier_call(sent: float, now: float) -> str:
    """For a client that makes a call again after the first one's result never reached it."""
    return (
        f"[This is the result of the same call that was sent {_when(sent, now)}, whose answer was never "
        "delivered. The tool has not been run again. To run it again, repeat the call.]"
    )


def _when(moment: float, now: float) -> str:
    seconds = max(round(now - moment), 0)
    ago = f"{seconds} seconds" if seconds < 120 else f"{seconds // 60:,} minutes"
    return f"at {datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC ({ago} earlier)"

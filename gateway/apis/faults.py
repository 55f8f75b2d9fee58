"""A request to an upstream that failed or can't be made, and what may be done about it."""

import contextlib
import email.utils
import time

from gateway.core.errors import GatewayError


class Fault(GatewayError):
    """A failed attempt. `again`: the same upstream may do better; `elsewhere`: the next one may."""

    again = False
    elsewhere = False
    can_be_reworded = True  # nothing of the attempt has reached the client, so another request may follow
    label = "error"  # its status in the metrics

    @property
    def retry_after(self) -> float | None:
        """How many seconds the upstream has asked us to wait, if it has."""
        with contextlib.suppress(KeyError, ValueError):
            return float(self.headers["Retry-After-Ms"]) / 1000
        with contextlib.suppress(KeyError, ValueError):
            return float(self.headers["Retry-After"])
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            return email.utils.parsedate_to_datetime(self.headers["Retry-After"]).timestamp() - time.time()
        return None


class Unservable(Fault):
    """The request holds something that this upstream's API can't be sent. Another's may take it."""

    elsewhere = True

    def __init__(self, param: str, problem: str) -> None:
        super().__init__(400, f"`{param}` {problem}", param=param)

"""Stops aiohttp from sending a request again by itself."""

import aiohttp


class ConnectionLost(aiohttp.ClientConnectionError):
    """The connection ended before the answer came. The request may have arrived."""


async def send_only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A middleware for a session.

    aiohttp resends a GET, PUT or DELETE after two kinds of error, although the first may have arrived. This
    gives it another kind in their place.
    """
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise  # nothing was sent, and nothing is resent
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise ConnectionLost from error

"""The demo's shop."""

from tool_servers import tool


@tool
def refund(order: str, euros: int) -> str:
    """Refund an order."""
    return f"Refunded {euros} euros for order {order}."


@tool(read_only=True)
def list_orders() -> list[dict[str, str | int]]:
    """List every order, with its region and its amount in euros."""
    regions = ("north", "south", "east", "west")
    return [{"order": f"N{n}", "region": regions[n % 4], "euros": n % 97} for n in range(20_000)]

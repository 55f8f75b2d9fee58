"""Write tools as plain Python functions.

from tool_servers import tool

@tool
def shout(text: str) -> str:
    '''Repeat the text in capitals.'''
    return text.upper()
"""

from tool_servers.binary import Binary
from tool_servers.context import ToolContext
from tool_servers.hooks import Ask, Deny, HookCall
from tool_servers.kit import Tool, ToolError, tool

__all__ = ["Ask", "Binary", "Deny", "HookCall", "Tool", "ToolContext", "ToolError", "tool"]

"""`/mcp`: a caller's tools for any MCP client, over streamable HTTP.

    routes      takes one message, and picks its method
    messages    JSON-RPC, and what each revision of MCP asks of a message
    calls       `tools/call`, which is a direct call like any other

No session is kept, so any worker or replica can take any message.
"""

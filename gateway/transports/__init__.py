"""The kinds of tool server. Each lists and calls tools: see `gateway.core.tool_server.ToolServer`."""

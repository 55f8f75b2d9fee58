"""OAuth to a tool server. The flows are the MCP SDK's, also for a server that doesn't speak MCP.

client    sets the SDK up from our settings, and keeps a secret from any issuer but its own
vault     the SDK's tokens, encrypted in our store
provider  the steps that `core.sign_in` asks for
tools     turns a refusal into a sign-in, for any kind of server
mcp       sends an MCP server's requests under the right account
rest      the same for an `http` or `openapi` server
"""

"""OAuth to an MCP server. The flows are the SDK's.

client    sets the SDK up from our settings, and keeps a secret from any issuer but its own
vault     the SDK's tokens, sealed in our store
provider  the steps that `core.sign_in` asks for
tools     lists and calls under the right account, and turns a refusal into a sign-in
"""

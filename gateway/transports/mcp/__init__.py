"""MCP servers, on the official SDK.

tools       the tool server: lists and calls, and replaces a connection that has ended
connection  one connection's life
opening     finds the transport and the revision that a server speaks
stdio, http carry the bytes: they bound what is read, and know for sure whether a call was sent
shortcut    an ordinary call over HTTP, without the SDK
listing, results  what a server says, in the gateway's terms
sessions    a tool server with a connection for each user
oauth       a tool server behind a sign-in
"""

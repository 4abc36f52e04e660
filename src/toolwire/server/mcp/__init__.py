"""A service as an MCP server.

The SDK negotiates, validates and dispatches. The two transports are ours, because the SDK's keep a session in one
process and need a lifespan.
"""

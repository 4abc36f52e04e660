"""MCP servers, OpenAPI services and other tool services, each yielding `Tool`s."""

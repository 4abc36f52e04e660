"""The shared tool on the mcp SDK's high-level server."""

from mcp.server import MCPServer

from benchmarks.servers.quote import quote

server = MCPServer("bench", log_level="CRITICAL")
server.add_tool(quote)
app = server.streamable_http_app(stateless_http=True, json_response=True)

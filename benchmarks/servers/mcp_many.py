"""Many tools on the mcp SDK's high-level server."""

from mcp.server import MCPServer

from benchmarks.servers.many import functions

server = MCPServer("bench", log_level="CRITICAL")
for function in functions():
    server.add_tool(function)
app = server.streamable_http_app(stateless_http=True, json_response=True)

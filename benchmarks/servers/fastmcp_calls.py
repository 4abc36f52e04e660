"""The shared tool on FastMCP."""

from fastmcp import FastMCP

from benchmarks.servers.quote import quote

server = FastMCP("bench")
server.tool(quote)
app = server.http_app(stateless_http=True, json_response=True)

"""Many tools on FastMCP."""

from fastmcp import FastMCP

from benchmarks.servers.many import functions

server = FastMCP("bench")
for function in functions():
    server.tool(function)
app = server.http_app(stateless_http=True, json_response=True)

"""A stdio MCP server made with the official SDK."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("stateless")


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "here", name="grown")
    await ctx.notify_tools_changed()
    return ctx.request_context.protocol_version


server.run()

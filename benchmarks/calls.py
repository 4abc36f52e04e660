"""What one tool call costs the server, in Toolwire and its peers."""

from benchmarks.harness import Options, serve_asgi, serve_toolwire
from benchmarks.load import CONNECTIONS, Exchange, compact_json, compare, require_wrk
from benchmarks.report import print_table

TOOL_NAME = "quote"
ARGUMENTS = {"item": "tea", "quantity": 3, "unit_cents": 350}
EXPECTED_OUTPUT = compact_json({"item": "tea", "total_cents": 1050})

# The stateless revision, which the SDK serves far faster than those with a handshake.
MCP_REVISION = "2026-07-28"
FASTMCP_ENVIRONMENT = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_LOG_ENABLED": "false",
    "FASTMCP_TELEMETRY_MODE": "off",
}

STANDARD_CALL = Exchange(
    path="/gbz185",
    body={
        "sessionId": "s",
        "toolInvokeList": [{"toolId": TOOL_NAME, "toolVersion": "1.0.0", "toolInputParam": ARGUMENTS}],
    },
    expected=['"code":0', f'"toolOutputParam":{EXPECTED_OUTPUT}'],
)

MCP_CALL = Exchange(
    path="/mcp",
    headers={
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": MCP_REVISION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": TOOL_NAME,
    },
    body={
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {
            "name": TOOL_NAME,
            "arguments": ARGUMENTS,
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": MCP_REVISION,
                "io.modelcontextprotocol/clientCapabilities": {},
            },
        },
    },
    expected=['"isError":false', f'"structuredContent":{EXPECTED_OUTPUT}'],
)


def run(options: Options) -> None:
    require_wrk()
    with (
        serve_toolwire("toolwire_calls") as toolwire,
        serve_asgi("mcp SDK", "mcp_calls") as sdk,
        serve_asgi("FastMCP", "fastmcp_calls", FASTMCP_ENVIRONMENT) as fastmcp,
        serve_asgi("Empty ASGI handler", "empty_handler") as floor,
    ):
        exchanges = {toolwire: STANDARD_CALL, sdk: MCP_CALL, fastmcp: MCP_CALL, floor: STANDARD_CALL}
        medians = compare(exchanges, options)

    baseline = medians[sdk]
    print_table(
        f"calls: one worker, wrk with {CONNECTIONS} connections, every answer checked, "
        f"median of {options.rounds} rounds of {options.seconds} s",
        ["Server", "CPU µs a call", "Calls/s", "p99 ms", "CPU vs mcp SDK", "Calls/s vs mcp SDK"],
        (
            [
                server.name,
                f"{figures.cpu_us_per_request:,.0f}",
                f"{figures.requests_per_second:,.0f}",
                f"{figures.p99_ms:,.1f}",
                f"{figures.cpu_us_per_request / baseline.cpu_us_per_request:.2f}x",
                f"{figures.requests_per_second / baseline.requests_per_second:.2f}x",
            ]
            for server, figures in medians.items()
        ),
    )

"""What one tool call costs the server, in Toolwire and its peers."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.harness import Options, serve_asgi, serve_toolwire
from benchmarks.load import CONNECTIONS, FRESH, Exchange, compact_json, compare, require_wrk
from benchmarks.report import print_table

TOOL_NAME = "quote"
ARGUMENTS = {"item": "tea", "quantity": 3, "unit_cents": 350}
EXPECTED_OUTPUT = compact_json({"item": "tea", "total_cents": 1050})

BATCH_ITEMS = 100
# Few enough that all their items fit within the default limit on calls in flight.
BATCH_CONNECTIONS = 8

# The stateless revision, which the SDK serves far faster than those with a handshake.
MCP_REVISION = "2026-07-28"
FASTMCP_ENVIRONMENT = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_LOG_ENABLED": "false",
    "FASTMCP_TELEMETRY_MODE": "off",
}

READ = {"toolId": TOOL_NAME, "toolVersion": "1.0.0", "toolInputParam": ARGUMENTS}
KEYED_WRITE = READ | {"toolId": "order", "idempotencyKey": FRESH}
# Identical calls would be held for one another, so each is sent with a context of its own.
UNKEYED_WRITE = READ | {"toolId": "order"}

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


def standard_call(key: str, item: Mapping[str, object], times: int = 1, **fields: object) -> Exchange:
    return Exchange(
        path="/gbz185",
        headers={"Authorization": f"Bearer {key}"},
        body={"sessionId": "s", "toolInvokeList": [item] * times, **fields},
        expected=['"code":0', f'"toolOutputParam":{EXPECTED_OUTPUT}'],
        calls=times,
    )


def run(options: Options) -> None:
    require_wrk()
    with (
        serve_toolwire("toolwire_calls") as (toolwire, key),
        serve_asgi("mcp SDK", "mcp_calls") as sdk,
        serve_asgi("FastMCP", "fastmcp_calls", FASTMCP_ENVIRONMENT) as fastmcp,
        serve_asgi("Empty ASGI handler", "empty_handler") as floor,
    ):
        batch = replace(standard_call(key, READ, BATCH_ITEMS), connections=BATCH_CONNECTIONS)
        cases = {
            "Toolwire, read": (toolwire, standard_call(key, READ)),
            "Toolwire, keyed write": (toolwire, standard_call(key, KEYED_WRITE)),
            "Toolwire, unkeyed write": (toolwire, standard_call(key, UNKEYED_WRITE, context={"n": FRESH})),
            f"Toolwire, read in a batch of {BATCH_ITEMS}": (toolwire, batch),
            sdk.name: (sdk, MCP_CALL),
            fastmcp.name: (fastmcp, MCP_CALL),
            floor.name: (floor, standard_call(key, READ)),
        }
        medians = compare(cases, options)

    baseline = medians[sdk.name]
    print_table(
        f"calls: one worker, wrk with {CONNECTIONS} connections ({BATCH_CONNECTIONS} for batches), "
        f"every answer checked, median of {options.rounds} rounds of {options.seconds} s; "
        "Toolwire with a bearer key, a store file and the call log",
        ["Server", "CPU µs a call", "Calls/s", "p99 ms a request", "CPU vs mcp SDK", "Calls/s vs mcp SDK"],
        (
            [
                name,
                f"{figures.cpu_us_per_call:,.0f}",
                f"{figures.calls_per_second:,.0f}",
                f"{figures.p99_ms:,.1f}",
                f"{figures.cpu_us_per_call / baseline.cpu_us_per_call:.2f}x",
                f"{figures.calls_per_second / baseline.calls_per_second:.2f}x",
            ]
            for name, figures in medians.items()
        ),
    )

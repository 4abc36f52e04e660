"""The tools that MCP's conformance scenarios expect, and a few for a service in a process of its own."""

import asyncio
import os
import subprocess
import sys

from toolwire import Context, Limits, Reply, Service, ToolError

print("printed at import")

service = Service("fixtures", limits=Limits(body_bytes=100_000))
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."},
}


@service.tool
def test_simple_text() -> str:
    """Say something."""
    return "Something."


@service.tool
def test_image_content():
    """Show an image."""
    return Reply(content=[IMAGE])


@service.tool
def test_audio_content():
    """Play a sound."""
    return Reply(content=[{"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}])


@service.tool
def test_embedded_resource():
    """Hand over a note."""
    return Reply(content=[RESOURCE])


@service.tool
def test_multiple_content_types():
    """Send three kinds of block."""
    return Reply(content=[{"type": "text", "text": "Three kinds:"}, IMAGE, RESOURCE])


@service.tool
def test_error_handling():
    """Fail."""
    raise ToolError("It failed on purpose.")


@service.tool
def test_tool_with_progress(ctx: Context) -> str:
    """Count to a hundred."""
    for done in (0, 50, 100):
        ctx.progress(done, 100)
    return "Counted."


@service.tool
def noisy(text: str) -> str:
    """Write to standard output and read standard input, in every way."""
    print("printed in a tool")
    os.write(1, b"written to the descriptor\n")
    subprocess.run([sys.executable, "-c", "import sys; print('a child', sys.stdin.read())"], check=True)
    return text + sys.stdin.read()


@service.tool(effect="read")
async def wait(seconds: float, ctx: Context) -> str:
    """Wait, and name the caller."""
    ctx.progress(0)
    await asyncio.sleep(seconds)
    return ctx.caller.name


@service.tool
def withdraw(tool: str) -> None:
    """Remove a tool."""
    service.remove(tool)

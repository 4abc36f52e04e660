import subprocess
import sys
from importlib.metadata import version

import toolwire


def test_every_public_name_loads():
    assert all(getattr(toolwire, name).__name__ == name for name in toolwire.__all__)
    assert toolwire.__version__ == version("toolwire")


def test_a_tool_author_imports_no_server_client_or_extra():
    source = "import sys; from toolwire import Context, Service, ToolError; Service(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", source], text=True).split())
    assert "toolwire.service.service" in loaded
    assert not loaded & {"opentelemetry", "prometheus_client"}
    assert not loaded & {"aiohttp", "uvicorn", "starlette", "typer", "mcp", "openai", "pydantic", "psycopg"}

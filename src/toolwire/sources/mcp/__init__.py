"""MCP servers as sources, through the official SDK."""

from toolwire.sources.mcp.http import HttpSource
from toolwire.sources.mcp.stdio import StdioSource

__all__ = ["HttpSource", "StdioSource"]

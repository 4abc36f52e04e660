"""The shared tool on Toolwire, as a read and as a write."""

from benchmarks.servers.quote import quote
from toolwire import Service

service = Service("bench")
service.tool(effect="read")(quote)
service.tool(name="order", effect="write")(quote)

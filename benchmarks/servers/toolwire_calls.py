"""The shared tool on Toolwire."""

from benchmarks.servers.quote import quote
from toolwire import Service

service = Service("bench")
service.tool(effect="read")(quote)

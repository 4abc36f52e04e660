"""Many tools on Toolwire."""

from benchmarks.servers.many import functions
from toolwire import Service

service = Service("bench")
for function in functions():
    service.tool(function)

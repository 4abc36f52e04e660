"""Many tools, of which the first has a canary."""

import dataclasses

from benchmarks.servers.toolwire_many import service

service.add(dataclasses.replace(service.catalog.tools()[0], version="1.1.0", canary=10, max_depth=128))

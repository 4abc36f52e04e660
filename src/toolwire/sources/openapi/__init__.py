"""A REST API's operations as tools, from its OpenAPI 3 or Swagger 2 document."""

from toolwire.sources.openapi.source import OpenApiSource

__all__ = ["OpenApiSource"]

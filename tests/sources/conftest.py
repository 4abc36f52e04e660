from tests.sources.apis import api, gateway

__all__ = ["api", "gateway"]

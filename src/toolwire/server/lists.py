"""Tool lists, encoded once per tool and joined once per state of the catalog."""

from collections.abc import Callable, Sequence

from toolwire.core.tool import ToolInfo
from toolwire.core.values import JsonObject, encode
from toolwire.service.service import Service


class Lists:
    """The lists of one dialect."""

    def __init__(self, service: Service, describe: Callable[[ToolInfo], JsonObject]) -> None:
        self._service = service
        self._describe = describe
        self._dialect = describe.__qualname__
        self._whole: tuple[int, bytes] | None = None

    def array(self, ids: Sequence[str] | None) -> bytes:
        if ids is not None:
            return self._join(ids)
        revision = self._service.catalog.revision
        if self._whole is None or self._whole[0] != revision:
            self._whole = revision, self._join(None)
        return self._whole[1]

    def _join(self, ids: Sequence[str] | None) -> bytes:
        tools = self._service.listed(ids)
        for tool in tools:
            if self._dialect not in tool.encoded:
                tool.encoded[self._dialect] = encode(self._describe(tool))
        return b"[%b]" % b",".join([tool.encoded[self._dialect] for tool in tools])

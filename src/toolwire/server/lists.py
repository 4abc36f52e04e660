"""Tool lists, encoded once per tool and joined once per state of the catalog and view of it."""

from collections.abc import Callable, Sequence

from toolwire.core.caller import Caller
from toolwire.core.family import Family
from toolwire.core.tool import ToolInfo
from toolwire.core.values import JsonObject, encode
from toolwire.service.served import Served
from toolwire.service.service import Service

_MAX_VIEWS = 8


class Lists:
    """The lists of one dialect."""

    def __init__(self, service: Service, describe: Callable[[ToolInfo], JsonObject]) -> None:
        self._service = service
        self._describe = describe
        self._dialect = describe.__qualname__
        self._revision = -1
        self._views: dict[object, bytes] = {}

    def array(self, caller: Caller, ids: Sequence[str] | None = None) -> bytes:
        if ids is not None:
            return self._join(caller, ids)
        revision = self._service.catalog.revision
        if revision != self._revision or len(self._views) > _MAX_VIEWS:
            self._revision, self._views = revision, {}
        view = (caller.authority, caller.tools)
        if view not in self._views:
            self._views[view] = self._join(caller, None)
        return self._views[view]

    def _join(self, caller: Caller, ids: Sequence[str] | None) -> bytes:
        return b"[%b]" % b",".join(map(self._encoded, self._service.visible(caller, ids)))

    def _encoded(self, family: Family[Served]) -> bytes:
        key = (self._dialect, family.stable.version)
        if key not in family.encoded:
            family.encoded[key] = encode(self._describe(family.listed()))
        return family.encoded[key]

"""An operator's word on a write whose outcome is unknown."""

from toolwire.core import messages
from toolwire.core.errors import ConfigError, Failure
from toolwire.core.limits import Limits
from toolwire.core.result import Result
from toolwire.core.tool import ToolInfo
from toolwire.core.values import Json, check_depth, storable
from toolwire.schema.checker import Checker
from toolwire.store.store import Store


def settle(store: Store, id: str, *, ran: bool, data: Json = None, nesting: int = Limits().nesting) -> None:
    """A resend is then replayed with `data` or, if the write did not run, runs. Raises `ConfigError`."""
    id = storable(id)
    if data is None:
        result = Result(success_message=messages.text("claim.settled_without_data")) if ran else None
    elif not ran:
        raise ConfigError(messages.text("claim.unrun_has_no_data"))
    else:
        result = Result(data=_checked(data, *store.unknowns.result_schema(id), nesting))
    store.unknowns.settle(id, result)


def _checked(data: Json, tool: str, schema: Json, nesting: int) -> Json:
    """The data is replayed as the tool's own result, so it passes the check that the tool's would."""
    if not isinstance(data, dict | list):
        raise ConfigError(messages.text("claim.data_type"))
    try:
        check_depth((data,), nesting)
        return Checker(ToolInfo(name=tool, output_schema=schema), max_depth=nesting).check_output(data)
    except ValueError:
        raise ConfigError(messages.text("claim.data_too_deep", limit=nesting)) from None
    except Failure as fault:
        raise ConfigError(messages.text("claim.data_off_schema", cause=fault)) from None

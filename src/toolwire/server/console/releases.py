"""Canary controls, for the console's form and for the JSON API."""

import logging
from typing import Literal

import msgspec

from toolwire.core.caller import Caller
from toolwire.core.errors import ConfigError
from toolwire.core.versions import ToolVersions
from toolwire.server.console.visit import Redirect, Visit
from toolwire.service.compiled_tool import CompiledTool
from toolwire.store.rollouts import Release
from toolwire.store.store import Store

logger = logging.getLogger("toolwire")


class Order(msgspec.Struct, forbid_unknown_fields=True):
    tool: str
    action: Literal["set", "promote", "rollback", "restore", "reset"]
    version: str | None = None
    percent: float | None = None


def release_of(store: Store, versions: ToolVersions[CompiledTool]) -> Release:
    """As this process serves it."""
    declared = {version: tool.canary for version, tool in versions.by_version.items()}
    return Release(versions.id, versions.stable.name, declared, store.settings.overrides.get(versions.id, {}))


def carry_out(store: Store, order: Order, operator: Caller) -> Release:
    """Raises `ConfigError`."""
    if (order.percent is None) == (order.action == "set"):
        raise ConfigError("A percent goes with the action set, and with no other.")
    store.settings.load()  # declares the versions added since the last look; a store in memory has no poll
    if order.action == "reset":
        store.rollouts.reset(order.tool)
    elif order.action == "restore":
        store.rollouts.restore(order.tool, order.version)
    else:
        store.rollouts.set(order.tool, 100 if order.action == "promote" else order.percent, order.version)
    release = store.rollouts.find(order.tool)
    logger.info(
        "%r changed the rollout of %r (%s): %r", operator.name, release.tool, order.action, release.shares()
    )
    return release


def submit(visit: Visit) -> Redirect:
    try:
        order = msgspec.convert({**visit.form, "tool": visit.query.get("id", "")}, Order, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(str(error)) from None
    carry_out(visit.store, order, visit.caller)
    return Redirect(visit.here())

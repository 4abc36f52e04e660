"""Writes whose outcome is unknown, and settling them."""

import logging

import msgspec

from toolwire.core.caller import Caller
from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, decode
from toolwire.server.console.visit import Page, Redirect, Visit
from toolwire.service import settling
from toolwire.service.service import Service

logger = logging.getLogger("toolwire")

_A_PAGE = 50


class Verdict(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    ran: bool
    data: Json = None


def settle(service: Service, verdict: Verdict, operator: Caller) -> None:
    """Raises `ConfigError`."""
    store, nesting = service.store, service.limits.nesting
    settling.settle(store, verdict.id, ran=verdict.ran, data=verdict.data, nesting=nesting)
    logger.info("%r settled %r as %s.", operator.name, verdict.id, "run" if verdict.ran else "not run")


def show(visit: Visit) -> Page:
    found = visit.store.unknowns.all(_A_PAGE + 1)
    return Page("unknowns", {"unknowns": found[:_A_PAGE], "has_more": len(found) > _A_PAGE})


def submit(visit: Visit) -> Redirect:
    form = visit.form
    try:
        data = decode(form.get("data", "").strip() or "null")
        verdict = msgspec.convert({**form, "data": data}, Verdict, strict=False)
    except (ValueError, RecursionError) as error:
        raise ConfigError(str(error)) from None
    settle(visit.service, verdict, visit.caller)
    return Redirect(visit.url("/unknowns", settled="ran" if verdict.ran else "not-run"))

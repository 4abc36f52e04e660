"""A call as the log keeps it: secrets hidden, payloads capped."""

import functools
import re
import time

from msgspec import Raw

from toolwire.core.result import Result
from toolwire.core.values import Json, JsonObject, encode, shorten, storable, to_text
from toolwire.service.flight import Flight
from toolwire.store.calls import Entry
from toolwire.store.tally import REFUSED, Counted, Mistake

_MAX_CORRECTIONS = 20
_UNKNOWN_TOOL = Counted("(unknown)", "")
_SUPPLIED = ("context", "input_from")
_without_mistakes = functools.lru_cache(maxsize=4096)(Counted)
_INDEX = re.compile(r"\[[0-9]+\]")


class Records:
    def __init__(self, payload_bytes: int, *, with_arguments: bool) -> None:
        self.with_arguments = with_arguments
        self._cap = payload_bytes

    def arguments(self, flight: Flight, arguments: Json) -> str:
        """Without a tool there is no telling what is secret, so those of an unknown one are left out."""
        if not self.with_arguments or flight.family is None:
            return ""
        for tool in flight.family.versions.values():
            if tool.checker.secrets is not None:
                arguments = tool.checker.secrets.mask(arguments)
        return self._capped(arguments, self._cap)

    def entry(self, flight: Flight, result: Result) -> Entry:
        request, trace_id = flight.request, flight.request.trace_id
        return Entry(
            time.time() - result.cost_time / 1000,
            storable(flight.caller.name),
            storable(request.session_id),
            "" if trace_id is None or trace_id == request.session_id else storable(trace_id),
            storable(result.request_id),
            storable(result.tool_id),
            storable(result.version),
            int(result.code),
            result.cost_time,
            flight.logged_arguments,
            self._details(flight, result),
            None if flight.expired else self._counted(flight, result),
        )

    def _counted(self, flight: Flight, result: Result) -> Counted:
        if flight.family is None:
            return _UNKNOWN_TOOL
        if flight.tool is None:
            return Counted(flight.family.id, "", (), result.replayed)
        if result.error is None and not result.corrections:
            return _without_mistakes(flight.family.id, flight.tool.version)
        found = [
            (one.field, one.rule, f"{self._capped(one.from_, 100)} → {self._capped(one.to, 100)}")
            for one in result.corrections[:_MAX_CORRECTIONS]
            if one.rule not in _SUPPLIED
        ]
        if result.error is not None and result.error.reason == "invalid_arguments":
            found += [(one.field, REFUSED, shorten(one.message, 200)) for one in result.error.problems]
        mistakes = tuple(
            Mistake(
                storable(shorten(_INDEX.sub("[]", field), 100)), rule, storable(example) * self.with_arguments
            )
            for field, rule, example in found
        )
        return Counted(flight.family.id, flight.tool.version, mistakes)

    def _details(self, flight: Flight, result: Result) -> str:
        details: JsonObject = {}
        if (error := result.error) is not None:
            details = {"reason": shorten(error.reason, 100), "executed": error.executed}
            details["field"] = shorten(error.error_field, 200)
            if self.with_arguments:  # a message may quote them
                details["message"] = shorten(error.error_msg, self._cap // 4)
        if result.corrections and not result.replayed:
            details["corrections"] = [
                {"field": shorten(one.field, 200), "rule": one.rule} | self._change(one.from_, one.to)
                for one in result.corrections[:_MAX_CORRECTIONS]
            ]
            details["repairs"] = len(result.corrections)
        if flight.logged_repaired:
            details["repaired"] = Raw(flight.logged_repaired)
        if flight.request.parent is not None:
            details["parent"] = flight.request.parent.request_id
        if result.replayed:
            details["replayed"] = True
        if flight.expired:
            details["late"] = True
        if flight.request.sent_at is not None:
            details["sent_at"] = flight.request.sent_at
        return to_text(details) if details else ""

    def _change(self, before: Json, after: Json) -> JsonObject:
        if not self.with_arguments:
            return {}
        share = self._cap // _MAX_CORRECTIONS
        return {"from": Raw(self._capped(before, share)), "to": Raw(self._capped(after, share))}

    @staticmethod
    def _capped(value: Json, cap: int) -> str:
        """JSON. What is too long becomes a string that says so."""
        encoded = encode(value)
        if len(encoded) <= cap:
            return encoded.decode()
        return to_text(f"{encoded[:cap].decode(errors='ignore')}… (cut from {len(encoded)} bytes)")

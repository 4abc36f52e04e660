"""The log on standard error. Whatever a record holds, it cannot pass for another."""

import datetime
import io
import json
import logging
import math
import re
import sys

from toolwire.core.tracing import current_parent
from toolwire.service.observer import call_fields

# Whatever some reader takes for a line's end, drives a terminal, reorders what is shown, or is not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class TextFormatter(logging.Formatter):
    """Only a record's first line begins at the margin."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return _escaped(super().format(record)).replace("\n", "\n  | ")


class JsonFormatter(logging.Formatter):
    """One object a line. It runs where the record is made, so it sees the call that is under way there."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        fields: dict[str, object] = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        fields |= {name: value for name, value in (call_fields.get() or {}).items() if value}
        if parent := current_parent():
            fields |= {"trace_id": parent.trace_id, "span_id": parent.span_id}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            fields["stack"] = record.stack_info
        for name, value in vars(record).items():
            if name not in _NOT_EXTRA:
                fields.setdefault(str(name), _scalar(value))
        return _escaped(json.dumps(fields, ensure_ascii=False, separators=(",", ":")))


def prepare_logs(log_format: str) -> None:
    """Before the user's code is loaded. The root logger stays bare, so that its `basicConfig` still sets a level."""
    if log_format == "json" and isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.lastResort = logging.StreamHandler()
    logging.lastResort.setFormatter(_formatter(log_format))


def take_over_logs(log_format: str) -> None:
    """After it is loaded. Its handlers stay, but those on standard error write our format."""
    logging.basicConfig()
    for handler in logging.getLogger().handlers:
        if getattr(handler, "stream", None) is sys.stderr:
            handler.setFormatter(_formatter(log_format))
    logging.captureWarnings(True)
    logging.getLogger("toolwire").setLevel(logging.INFO)


def _formatter(log_format: str) -> logging.Formatter:
    return JsonFormatter() if log_format == "json" else TextFormatter()


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _scalar(value: object) -> object:
    is_json = (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    )
    return value if is_json else str(value)

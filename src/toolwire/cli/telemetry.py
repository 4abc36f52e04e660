"""The log format and the span export of `toolwire serve`. Text from callers stays text in a log."""

import datetime
import io
import json
import logging
import math
import os
import sys

from toolwire.cli.output import escape_controls
from toolwire.core.errors import ConfigError, require
from toolwire.core.tracing import current_parent, is_tracing
from toolwire.service.observer import call_fields

_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_PROTOCOL = "http/protobuf"


class TextFormatter(logging.Formatter):
    """Only a record's first line begins at the margin."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(super().format(record)).replace("\n", "\n  | ")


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
        return escape_controls(json.dumps(fields, ensure_ascii=False, separators=(",", ":")))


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


def _scalar(value: object) -> object:
    is_json = (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    )
    return value if is_json else str(value)


def export_spans(service_name: str) -> None:
    """A provider that the user's own code has set is left as it is. The SDK flushes at exit."""
    if not _is_export_wanted() or is_tracing():
        return
    if (protocol := _otlp_setting("PROTOCOL")) not in ("", _PROTOCOL):
        advice = f"Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL={_PROTOCOL} and use the collector's HTTP port, usually 4318."
        raise ConfigError(f"Spans cannot be exported by {protocol!r}. {advice}")
    for module in ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http"):
        require(module, "otel", "Exporting spans, as the OTEL_ variables ask,")
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    try:
        resource = Resource.create({"service.name": service_name}).merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except ValueError as error:
        raise ConfigError(f"An OTEL_ variable is not valid: {error}") from None
    trace.set_tracer_provider(provider)


def _is_export_wanted() -> bool:
    if _setting("OTEL_SDK_DISABLED") == "true":
        return False
    if exporters := _setting("OTEL_TRACES_EXPORTER"):
        return "otlp" in map(str.strip, exporters.split(","))
    return bool(_otlp_setting("ENDPOINT"))


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()

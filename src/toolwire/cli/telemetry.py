"""Exporting the spans of a process that serves, when OpenTelemetry's own variables ask for it."""

import os

from toolwire.core.errors import ConfigError
from toolwire.core.extras import require
from toolwire.core.tracing import is_tracing

_PROTOCOL = "http/protobuf"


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

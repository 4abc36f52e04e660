"""Which headers can be sent, and which of them no argument may set."""

import re

_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# These frame, route or authorise a request.
_RESERVED = re.compile(
    r"accept|accept-encoding|authorization|connection|content-(encoding|length|type)|cookie|expect|forwarded"
    r"|host|keep-alive|te|trailer|transfer-encoding|upgrade|via|proxy-.*"
    r"|x-(forwarded-.*|real-ip|original-url|rewrite-url|http-method|(http-)?method-override)"
)


def is_header_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def is_header_value(text: str) -> bool:
    return _CONTROL.search(text) is None


def is_reserved(name: str) -> bool:
    """CGI and its heirs read `_` as `-`."""
    return _RESERVED.fullmatch(name.lower().replace("_", "-")) is not None

"""A server's own words, made fit for a log or a message."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from toolwire.core.values import shorten

_SHORTEST_SECRET = 6
"""Shorter values are settings such as `true`, and hiding them would only garble the text."""
_LINE_LENGTH = 2000
_SECRET_OPTION = re.compile(r"-[\w-]*(key|token|secret|pass|auth|header|credential)[\w-]*", re.IGNORECASE)
_URL_SECRET = re.compile(r"://[^/:@\s]*:([^/\s]+)@|[?&][^=&\s]+=([^&\s]+)")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        # A server may repeat only a part: the token after "Bearer", one line of a key, or a URL's password.
        parts = {part for secret in secrets for part in (secret, *secret.split(), *secrets_in_url(secret))}
        long_enough = {part for part in parts if len(part) >= _SHORTEST_SECRET}
        self._secrets = sorted(long_enough - {"Bearer"}, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def line(self, text: str) -> str:
        """Also short, and unable to forge a log line or drive a terminal."""
        short = shorten(self.hide(text), _LINE_LENGTH)
        return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in short)


def secrets_in_url(text: str) -> list[str]:
    return [password or value for password, value in _URL_SECRET.findall(text)]


def secrets_in_command(command: Sequence[str]) -> list[str]:
    """Other arguments stay readable, since a wrong path or package name is the usual fault."""
    secrets = []
    for previous, argument in pairwise(command):
        option, _, value = argument.partition("=")
        secrets += secrets_in_url(argument)
        if _SECRET_OPTION.fullmatch(previous):
            secrets.append(argument)
        elif _SECRET_OPTION.fullmatch(f"-{option}"):
            secrets.append(value)
    return secrets

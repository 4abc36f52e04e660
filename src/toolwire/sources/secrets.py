"""Which parts of a source's settings are secrets. A locale or a folder is not, and must not be masked in data."""

import base64
import contextlib
import enum
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r".*(key|token|secret|password|passwd|passphrase|credential|signature|cookie|session|sessionid|sessid)s?"
    r"|auth|authorization|authentication|bearer|jwt|pass|pwd|pat|pin|sig|sign|sid|ak|sk|appid|appcode"
)
# The last word of a name says what the value is: TOKEN_FILE is a file, and AUTH_MODE a mode.
_PUBLIC_WORD = re.compile(
    r"id|file|path|dir|directory|root|home|url|uri|endpoint|host|hostname|port|name|user|username|email|type|mode"
    r"|method|format|version|lang|language|locale|region|zone|timezone|tz|env|environment|level|prefix|agent"
    r"|accept|tenant|org|organization|project|workspace|account|database|db|model|origin|referer|enabled|ttl"
)
_LOCATION = re.compile(r"[A-Za-z][\w+.:-]*://|[~.]{0,2}/[\w.-]+(/|$)|[A-Za-z]:[\\/]")
_URL_LOGIN = re.compile(r"://([^/:@\s]*)(?::([^/\s]*))?@")
_PAIR = re.compile(r"""(?<![\w-])([A-Za-z_][\w-]*)["']?\s*[=:]\s*["']?((?:(?:Bearer|Basic) )?[^\s"'&;,]+)""")
_SCHEME = re.compile(r"([A-Za-z][\w-]{2,19}) +(\S+)")
_TOKEN = re.compile(r"[\w+=.:~-]{16,}", re.ASCII)
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-")
_USUAL_WORD = re.compile(r"[A-Za-z_-]{1,11}|\d{1,11}|.{1,5}")
_FLAGS = frozenset({"true", "false", "yes", "no", "on", "off", "none", "null", "0", "1"})


class Setting(NamedTuple):
    """A header, a query parameter, a variable or an argument, as the gateway sends it."""

    name: str
    value: str
    is_secret: bool = False
    """Whether it is known to be one, whatever its name."""


class Secrecy(enum.Enum):
    SECRET = enum.auto()
    SHORT_SECRET = enum.auto()
    """A secret that data may hold by chance, such as the password `admin`."""
    UNKNOWN = enum.auto()
    PUBLIC = enum.auto()


class Part(NamedTuple):
    name: str
    value: str
    secrecy: Secrecy


def is_secret_name(name: str) -> bool:
    is_session_id = [word.lower() for word in _WORDS.findall(name)[-2:]] == ["session", "id"]
    return is_session_id or (_has_secret_word(name) and not _is_public_name(name))


def classify(setting: Setting) -> Iterator[Part]:
    """The value and its parts, since a backend may repeat only the token after `Bearer`, or a URL's password."""
    name, value = setting.name, setting.value.strip()
    if not value or value.lower() in _FLAGS:
        return
    yield from _whole(name, value, setting.is_secret)
    for inner in settings_within(value):
        yield from _whole(*inner)


def settings_within(text: str) -> Iterator[Setting]:
    """The logins and the `name=value` pairs in a URL, a cookie, a connection string or JSON."""
    for user, password in _URL_LOGIN.findall(text):
        if password:
            yield Setting("password", unquote(password))
            login = f"{unquote(user)}:{unquote(password)}".encode(errors="surrogatepass")
            yield Setting("authorization", base64.b64encode(login).decode())
        if not password or _is_random(user):
            yield Setting("login", unquote(user))
    for name, value in _PAIR.findall(re.sub(r"[\w+.-]+://[^?;\s\"']*", " ", text)):
        if value.strip("=") and value.lower() not in _FLAGS:
            yield from {Setting(name, value), Setting(name, unquote(value))}


def settings_in_path(url: str) -> list[Setting]:
    """Hosted MCP servers and webhooks put a secret in the path."""
    steps = url.partition("://")[2].partition("?")[0].split("/")[1:]
    return [Setting("", step) for step in steps if _is_random(step)]


def settings_in_command(command: Sequence[str]) -> list[Setting]:
    """Other arguments stay readable in the log, since a wrong path or package name is the usual fault."""
    settings = []
    for previous, argument in pairwise(command):
        option, equals, value = argument.partition("=")
        if equals and option.startswith("-"):
            previous, argument = option, value
        name = previous.lstrip("-") if previous.startswith("-") and not argument.startswith("--") else ""
        if is_secret_name(name) or (_is_random(argument) and not _is_public_name(name)):
            settings.append(Setting(name, argument))
        settings += [*settings_within(argument), *settings_in_path(argument)]
    return settings


def _whole(name: str, value: str, is_secret: bool) -> Iterator[Part]:
    scheme = _SCHEME.fullmatch(value)
    if scheme and (scheme[1].lower() in ("bearer", "basic") or "auth" in name.lower()):
        yield _secret(scheme[1], scheme[2])
        yield from _basic_login(scheme[2]) if scheme[1].lower() == "basic" else ()
    elif _LOCATION.match(value) and not is_secret:
        yield Part(name, value, Secrecy.PUBLIC)
        if "://" in value and (is_secret_name(name) or "hook" in name.lower()):
            yield from (_secret(name, step.value) for step in settings_in_path(value))
        elif is_secret_name(name) and _RANDOM_RUN.search(value):  # base64 may begin with a slash
            yield _secret(name, value)
    elif is_secret or is_secret_name(name) or (_has_secret_word(name) and _is_random(value)):
        yield _secret(name, value)
        # A key in PEM has many lines.
        yield from (Part(name, word, Secrecy.SECRET) for word in value.split() if len(word) >= 16)
    elif _is_public_name(name):
        yield Part(name, value, Secrecy.PUBLIC)
    else:
        is_token = _TOKEN.fullmatch(value) and re.search(r"\d", value) and re.search("[A-Za-z]{2}", value)
        yield Part(name, value, Secrecy.SECRET if is_token or _is_random(value) else Secrecy.UNKNOWN)


def _basic_login(encoded: str) -> Iterator[Part]:
    with contextlib.suppress(ValueError):
        user, _, password = base64.b64decode(encoded).decode().partition(":")
        if password or user:
            yield _secret("password", password or user)


def _secret(name: str, value: str) -> Part:
    return Part(name, value, Secrecy.SHORT_SECRET if _USUAL_WORD.fullmatch(value) else Secrecy.SECRET)


def _has_secret_word(name: str) -> bool:
    return any(_SECRET_WORD.fullmatch(word.lower()) for word in _WORDS.findall(name))


def _is_public_name(name: str) -> bool:
    words = _WORDS.findall(name)
    return bool(words and _PUBLIC_WORD.fullmatch(words[-1].lower()))


def _is_random(value: str) -> bool:
    return bool(_TOKEN.fullmatch(value) and _RANDOM_RUN.search(value))

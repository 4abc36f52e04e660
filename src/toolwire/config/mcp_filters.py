"""How an `mcpServers` file switches servers off and filters their tools.

Every app has its own keys for this, so a key is read by its words: `disabledTools`, `excluded_tools` and
`toolBlacklist` mean the same. All filters apply together, and one that cannot be read is a `ConfigError`.
"""

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolwire.core.errors import ConfigError
from toolwire.core.values import Json, JsonObject

_ON = re.compile(r"enabled?|active|activated|on")
_OFF = re.compile(r"disabled?|inactive|deactivated|off|paused|stopped|suspended")
_ALLOW = re.compile(
    rf"{_ON.pattern}|allow(ed|list)?|included?|white(list(ed)?)?|only|selected|exposed?|permitted"
)
_DENY = re.compile(
    rf"{_OFF.pattern}|disallow(ed)?|excluded?|den(y|ied|ylist)|block(ed|list)?|black(list(ed)?)?"
    r"|reject(ed)?|forbidden|hid(e|den)|ignored?|omit(ted)?|skip(ped)?|banned"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLER_WORDS = frozenset({"is", "mcp", "mcpjson", "name", "names", "list", "patterns"})
_TOOL_WORDS = frozenset({"tool", "tools"})
_SERVER_WORDS = frozenset({"server", "servers"})
_FILTER_WORDS = frozenset({"filter", "filters", "filtering"})
_GROUP_WORDS = _FILTER_WORDS | {"options", "config", "configuration", "settings", "policy", "permissions"}
# These say when an app asks its user before a call, not which tools there are.
_APPROVAL_WORDS = frozenset({"always", "auto", "approve", "approval", "confirm", "confirmation", "ask"})
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_WILDCARD = re.compile(r"[*?\[]")
_SIMPLE_REGEX = re.compile(r"\^?((?:[\w-]|\.\*?)*)(\$?)")


@dataclass
class Selection:
    """What a file says about one server."""

    is_on: bool = True
    include: list[str] | None = None
    exclude: list[str] = field(default_factory=list)

    def allow_only(self, patterns: list[str]) -> None:
        self.include = patterns if self.include is None else _intersection(self.include, patterns)


def read_selections(document: JsonObject, servers: JsonObject) -> dict[str, Selection]:
    selections = {name: Selection() for name in servers}
    _read_top_level(document, selections, frozenset())
    for pattern in _denied_patterns(document):
        _exclude_by_joined_name(pattern, selections)
    for name, server in servers.items():
        try:
            _read_server(server, selections[name])
        except ConfigError as error:
            raise ConfigError(f"server {name!r}: {error}") from None
    return selections


def _read_server(server: JsonObject, selection: Selection) -> None:
    """The switches come first, so that no filter of a server that is off can stop the others."""
    filters = {}
    for key, value in server.items():
        word = " ".join(_words(key) - _SERVER_WORDS)
        if value is None:
            continue
        if (_ON.fullmatch(word) or _OFF.fullmatch(word)) and not isinstance(value, list):
            selection.is_on &= _truth(key, value) == bool(_ON.fullmatch(word))
        elif word in ("status", "state"):
            selection.is_on &= not _OFF.fullmatch(str(value).lower())
        else:
            filters[key] = value
    for key, value in filters.items():
        if selection.is_on:
            _read_filter(key, value, selection)


def _read_filter(key: str, value: Json, selection: Selection) -> None:
    words = _words(key)
    verb = " ".join(words - _TOOL_WORDS)
    if _ALLOW.fullmatch(verb) or _DENY.fullmatch(verb):
        is_allowing = bool(_ALLOW.fullmatch(verb))
        if isinstance(value, bool):
            selection.is_on &= value == is_allowing
        elif is_allowing:
            selection.allow_only(_names(key, value))
        else:
            selection.exclude += _names(key, value)
    elif isinstance(value, dict) and words and words <= _TOOL_WORDS | _GROUP_WORDS:
        _read_group(key, value, selection)
    elif words and words <= _TOOL_WORDS:
        selection.allow_only(_names(key, value))
    elif _may_filter(words) and value not in ([], {}, ""):
        raise _unreadable(key)


def _read_group(key: str, group: JsonObject, selection: Selection) -> None:
    """An object such as `tools`, `toolFilter` or `options`."""
    words = _words(key)
    if words.isdisjoint(_TOOL_WORDS | _FILTER_WORDS):
        return _read_server(group, selection)
    if group.keys() == {"mode", "list"}:
        group = {str(group["mode"]): group["list"]}
    for name, value in group.items():
        verb = " ".join(_words(name) - _TOOL_WORDS)
        if value is None:
            continue
        if words <= _TOOL_WORDS and isinstance(value, bool | dict) and name not in ("enabled", "disabled"):
            _read_tool(name, value, selection)
        elif not (_ALLOW.fullmatch(verb) or _DENY.fullmatch(verb)):
            raise _unreadable(f"{key}.{name}")
        elif key == "toolFilters" and name in ("allowed", "rejected"):
            _read_filter(name, [_regex_as_pattern(key, regex) for regex in _names(name, value)], selection)
        elif isinstance(value, bool) and words & _FILTER_WORDS:
            raise _unreadable(f"{key}.{name}")  # it could switch the filter, or the tools
        else:
            _read_filter(name, value, selection)
    return None


def _read_tool(name: str, setting: Json, selection: Selection) -> None:
    """An entry of `"tools": {"wipe": false}` or of `"tools": {"wipe": {"enabled": false}}`."""
    tool = Selection(is_on=setting is not False)
    if isinstance(setting, dict):
        _read_server(setting, tool)
    if tool.include is not None or tool.exclude:
        raise _unreadable(f"tools.{name}")
    # Beside include and exclude, these two switch what a server offers apart from tools.
    if not tool.is_on and name not in ("resources", "prompts"):
        selection.exclude.append(name)


def _read_top_level(table: JsonObject, selections: dict[str, Selection], outer: frozenset[str]) -> None:
    """Keys beside `mcpServers`, such as `disabledMcpServers`, `mcp.allowed` and `permissions.deny`."""
    for key, value in table.items():
        words = _words(key) | outer
        verb = " ".join(words - _SERVER_WORDS - _TOOL_WORDS - {"permissions"})
        is_allowing = bool(_ALLOW.fullmatch(verb))
        if isinstance(value, dict) and not outer and key in ("mcp", "tools", "permissions"):
            _read_top_level(value, selections, frozenset({"servers" if key == "mcp" else key}))
        elif value is None:
            continue
        elif not (is_allowing or _DENY.fullmatch(verb)):
            if words & _TOOL_WORDS and _may_filter(words) and value and isinstance(value, list | dict):
                raise _unreadable(key)
        elif is_allowing and words & _TOOL_WORDS and verb not in ("allow", "allowed"):
            raise ConfigError(
                f"{key} names tools but not their server. Move each to its server's includeTools."
            )
        elif words & _TOOL_WORDS or "permissions" in words:
            # At this level, "allowed" names the tools that run without asking.
            for name in () if is_allowing else _names(key, value):
                if words & _TOOL_WORDS or name.startswith("mcp__"):
                    _exclude_by_full_name(key, name, selections)
        elif words & _SERVER_WORDS:
            patterns = [] if isinstance(value, bool) else _server_names(key, value)
            for name, selection in selections.items():
                selection.is_on &= (value is True or _fits(name, patterns)) == is_allowing


def _exclude_by_full_name(key: str, name: str, selections: dict[str, Selection]) -> None:
    rule = re.sub(r"^mcp__?", "", name)
    server, _, tool = rule.partition("__")
    owners = [owner for owner in selections if _fits(owner, [server])] if tool or rule != name else []
    if not owners and name.startswith("mcp__"):
        return  # the server is set up in another of the app's files
    if not owners and len(selections) > 1:
        raise ConfigError(f"{key} names {name!r} but not its server. Move it to that server's excludeTools.")
    for owner in owners:
        selections[owner].is_on &= tool not in ("", "*")
        selections[owner].exclude.append(tool)
    if not owners:
        next(iter(selections.values()), Selection()).exclude.append(name)


def _denied_patterns(document: JsonObject) -> Iterator[str]:
    """OpenCode's `"tools": {"db_*": false}`, `"permission": {"db_drop": "deny"}` and list of `permissions`."""
    for key in ("tools", "permission", "permissions"):
        rules = document.get(key)
        if isinstance(rules, dict):
            yield from (pattern for pattern, rule in rules.items() if rule is False or rule == "deny")
        for rule in rules if isinstance(rules, list) else ():
            if isinstance(rule, dict) and rule.get("effect") == "deny":
                yield str(rule.get("action"))


def _exclude_by_joined_name(pattern: str, selections: dict[str, Selection]) -> None:
    """`pattern` is for names of the form `server_tool`. One that fits no server is for the app's own tools."""
    for server, selection in selections.items():
        if pattern.endswith("*") and _fits(f"{server}_", [pattern]):
            selection.is_on = False
        elif pattern.startswith(f"{server}_"):
            selection.exclude.append(pattern.removeprefix(f"{server}_"))
        elif pattern.startswith("*"):
            raise _unreadable(pattern)


def _intersection(first: list[str], second: list[str]) -> list[str]:
    """The patterns for the names that both lists allow."""
    shared = [pattern for pattern in first if _is_covered(pattern, second)]
    shared += [pattern for pattern in second if _is_covered(pattern, first) and pattern not in shared]
    if all(any(_WILDCARD.search(left) for left in set(side) - set(shared)) for side in (first, second)):
        raise ConfigError("two lists of allowed tools hold different patterns. Make them one includeTools.")
    return shared


def _is_covered(pattern: str, others: list[str]) -> bool:
    if not _WILDCARD.search(pattern):
        return _fits(pattern, others)
    # Only a star can stand for whatever another pattern's wildcard stands for.
    stars = [other for other in others if not re.search(r"[?\[]", other)]
    return pattern in others or ("[" not in pattern and _fits(pattern, stars)) or "*" in others


def _fits(name: str, patterns: list[str]) -> bool:
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _regex_as_pattern(key: str, regex: str) -> str:
    """Strands Agents writes regular expressions that match from the start of a name."""
    if not (simple := _SIMPLE_REGEX.fullmatch(regex)):
        raise _unreadable(key)
    return simple[1].replace(".*", "*").replace(".", "?") + ("" if simple[2] else "*")


def _words(key: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(key)) - _FILLER_WORDS


def _may_filter(words: frozenset[str]) -> bool:
    has_verb = any(_ALLOW.fullmatch(word) or _DENY.fullmatch(word) for word in words)
    is_about_tools = not words.isdisjoint(_TOOL_WORDS | {"tags", "toolsets", "functions"})
    return bool(words & _FILTER_WORDS or (has_verb and is_about_tools)) and words.isdisjoint(_APPROVAL_WORDS)


def _truth(key: str, value: Json) -> bool:
    if (truth := _TRUTHS.get(str(value).strip().lower())) is None:
        raise ConfigError(f"{key} must be true or false.")
    return truth


def _names(key: str, value: Json) -> list[str]:
    names = re.findall(r"[^\s,]+", value) if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ConfigError(f"{key} must be a list of names.")
    return names


def _server_names(key: str, value: Json) -> list[str]:
    if isinstance(value, list):
        value = [entry.get("serverName") if isinstance(entry, dict) else entry for entry in value]
    return _names(key, value)


def _unreadable(key: str) -> ConfigError:
    return ConfigError(f"{key} looks like a filter, and cannot be applied. Use includeTools or excludeTools.")

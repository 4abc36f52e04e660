"""The credentials that an operation demands, against those that its source has."""

from collections.abc import Set

from toolwire.core.values import Json, JsonObject
from toolwire.sources.openapi.document import Document, Entry, is_set
from toolwire.sources.openapi.plan import Place

_AUTHORIZATION: tuple[Place, str] = ("header", "authorization")
_SENT_AS_AUTHORIZATION = frozenset({"http", "basic", "oauth2", "openidconnect"})


def missing_credential(document: Document, entry: Entry, given: Set[tuple[Place, str]]) -> str | None:
    """In words, such as "the header X-Key". `given` holds what the settings or the tool's arguments supply."""
    if _AUTHORIZATION not in given and any(map(_is_required_authorization, document.parameters(entry))):
        return "the header Authorization"
    demanded = document.resolve(entry.operation).get("security", document.root.get("security"))
    choices = (
        [choice for choice in demanded if isinstance(choice, dict)] if isinstance(demanded, list) else []
    )
    schemes = document.security_schemes()
    # Any one choice will do, and it needs all its schemes.
    lacks = [[lack for name in choice if (lack := _lack(schemes.get(name, {}), given))] for choice in choices]
    fewest = min(lacks or [[]], key=len)
    return " and ".join(dict.fromkeys(fewest)) or None


def _is_required_authorization(parameter: JsonObject) -> bool:
    """Springfox's global parameters state a credential so."""
    is_authorization = (parameter.get("in"), str(parameter.get("name")).lower()) == _AUTHORIZATION
    return is_authorization and is_set(parameter.get("required"))


def _lack(scheme: Json, given: Set[tuple[Place, str]]) -> str | None:
    kind, place, name = str(scheme.get("type")).lower(), scheme.get("in"), str(scheme.get("name"))
    if kind in _SENT_AS_AUTHORIZATION and given.isdisjoint({_AUTHORIZATION, ("query", "access_token")}):
        return "the header Authorization"
    if kind == "apikey" and (place, name.lower() if place == "header" else name) not in given:
        return f"the {'query parameter' if place == 'query' else place} {name}"
    return None

"""What an API's refusal says, from the shapes in which web frameworks write one.

Only fields that hold a message are read: others may hold a stack trace, or repeat a secret that was refused.
"""

import itertools
import re
from collections.abc import Iterator

from toolwire.core.values import Json, JsonObject, show_path
from toolwire.sources.openapi.plan import Plan
from toolwire.sources.screening import MESSAGE_FIELDS, folded

_MOST = 20
_FIRST_STEP = re.compile(r"[.\[]")

# Names are spelled as `folded` spells them.
_MESSAGE_KEYS = (
    "detail",
    *MESSAGE_FIELDS,
    "defaultmessage",
    "constraints",
    "errordescription",
    "description",
    "nonfielderrors",
    "error",
    "reason",
    "title",
    "status",
)
_LIST_KEYS = (
    "detail",
    "errors",
    "fielderrors",
    "validationerrors",
    "modelstate",
    "violations",
    "invalid-params",
    "invalidparams",
    "details",
)
_MAP_KEYS = frozenset({"errors", "fielderrors", "validationerrors", "modelstate"})
_WRAPPER_KEYS = ("error", "message", "response", "data")
_FIELD_KEYS = (
    "loc",
    "field",
    "param",
    "parameter",
    "property",
    "propertyname",
    "members",
    "pointer",
    "name",
    "path",
)


def message_of(body: Json, depth: int = 3) -> str:
    """A web page holds none."""
    if isinstance(body, str):
        return "" if body.lstrip().startswith("<") else body
    if isinstance(body, list):
        return "; ".join(
            filter(None, (message_of(entry) for entry in body[:_MOST] if isinstance(entry, str)))
        )
    if not isinstance(body, dict) or not depth:
        return ""
    fields = _by_folded_name(body)
    if isinstance(fields.get("constraints"), dict):  # class-validator has a sentence for each broken rule
        fields["constraints"] = list(fields["constraints"].values())
    return next(filter(None, (message_of(fields.get(key), depth - 1) for key in _MESSAGE_KEYS)), "")


def problems_of(body: Json, plan: Plan, depth: int = 2) -> list[tuple[str, str]]:
    """Faulty arguments, and what is wrong with each. The argument is empty where the API names none."""
    if isinstance(body, list):
        return list(itertools.islice(_listed(body, plan), _MOST))
    if not isinstance(body, dict) or depth < 0:
        return []
    fields = _by_folded_name(body)
    for key in (*_LIST_KEYS, *_WRAPPER_KEYS):
        inner = fields.get(key)
        if isinstance(inner, list) and key != "data" and (found := problems_of(inner, plan)):
            return found
        if isinstance(inner, dict) and key in _MAP_KEYS and not _field(inner, plan):
            return _mapped(inner, plan)
        if isinstance(inner, dict) and (found := problems_of(inner, plan, depth - 1)):
            return found
    if _is_argument(field := _field(body, plan), plan) and message_of(body):
        return [(field, message_of(body))]
    # Beside a message, text under an argument's name more likely repeats its value than says what is wrong.
    kinds = (list,) if message_of(body) else (list, str)
    by_field = {name: words for name, words in body.items() if isinstance(words, kinds)}
    return [(field, words) for field, words in _mapped(by_field, plan) if _is_argument(field, plan)]


def _by_folded_name(body: JsonObject) -> JsonObject:
    return {folded(name): value for name, value in body.items()}


def _listed(entries: list[Json], plan: Plan) -> Iterator[tuple[str, str]]:
    for entry in entries[: _MOST * 5]:
        if words := message_of(entry):
            yield _field(entry, plan), words
        elif isinstance(entry, dict) and isinstance(entry.get("children"), list):
            parent = _field(entry, plan)
            yield from ((f"{parent}.{field}", words) for field, words in _listed(entry["children"], plan))


def _mapped(by_field: JsonObject, plan: Plan) -> list[tuple[str, str]]:
    """.NET names a field of the body as `$.age` or `Age`, and the whole body as `$`."""
    said = [
        (name.removeprefix("$").removeprefix("."), message_of(words) or _first_message(words))
        for name, words in itertools.islice(by_field.items(), _MOST)
    ]
    return [(_argument([name], plan), words) for name, words in said if words]


def _first_message(entries: Json) -> str:
    return message_of(entries[0]) if isinstance(entries, list) and entries else ""


def _is_argument(field: str, plan: Plan) -> bool:
    return _FIRST_STEP.split(field, 1)[0] in plan.slots


def _field(problem: Json, plan: Plan) -> str:
    if not isinstance(problem, dict):
        return ""
    where = next(filter(None, map(_by_folded_name(problem).get, _FIELD_KEYS)), None)
    if isinstance(where, str):
        where = where.split("/")[1:] if where.startswith(("/", "#/")) else [where]
    return _argument(where, plan) if isinstance(where, list) and where else ""


def _argument(steps: list[Json], plan: Plan) -> str:
    """The API's name for a field, as the tool's. FastAPI's begins with the place, and .NET's with a capital."""
    has_place = len(steps) > 1 and steps[0] in ("path", "query", "header", "cookie", "body")
    place, steps = (steps[0], steps[1:]) if has_place else (None, steps)
    if place == "body" and plan.body and plan.body.is_whole:
        steps = ["body", *steps]
    if not isinstance(steps[0], str):
        return show_path(tuple(steps))
    slots = {name: slot for name, slot in plan.slots.items() if place in (None, slot.place)}
    for head in (steps[0], _FIRST_STEP.split(steps[0], 1)[0]):
        names = [name for name, slot in slots.items() if slot.name == head]
        if names := names or [name for name, slot in slots.items() if slot.name.lower() == head.lower()]:
            return show_path((names[0] + steps[0].removeprefix(head), *steps[1:]))
    return show_path(tuple(steps))

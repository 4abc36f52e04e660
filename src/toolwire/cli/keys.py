"""`toolwire keys`"""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from toolwire.cli.output import say, show, show_json, show_table
from toolwire.cli.stores import StoreOption, open_store, read_moment, read_seconds, show_moment
from toolwire.cli.targets import AsJson
from toolwire.core.caller import Caller
from toolwire.core.errors import ConfigError
from toolwire.core.values import JsonObject

if TYPE_CHECKING:
    from toolwire.store.keys import Key

app = typer.Typer(no_args_is_help=True, help="Make, list and revoke callers' keys.")

Name = Annotated[str, typer.Argument(help="The caller's name, as the call log shows it.")]


@app.command()
def create(
    name: Name,
    authority: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="By default the lowest, common.")
    ] = None,
    tool: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only tools that fit, as in 'files.*'.")
    ] = None,
    rate: Annotated[str | None, typer.Option(help="Calls a second, or as in 600/min or 1000/h.")] = None,
    expires: Annotated[str | None, typer.Option(help="A span such as 30d, or a date.")] = None,
    operator: Annotated[
        bool, typer.Option("--operator", help="Also opens the console, /admin and /metrics.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Make a key and print it, this once."""
    calls, period = (None, 1.0) if rate is None else _read_rate(rate)
    expires_at = None if expires is None else read_moment(expires, "--expires", ahead=True)
    if expires_at is not None and expires_at <= time.time():
        raise ConfigError(f"--expires {expires} is in the past.")
    with open_store(store, create=True) as opened:
        level = authority or opened.keys.levels()[0]
        caller = Caller(name, level, tools=tool or None, rate=calls, rate_period=period, operator=operator)
        is_first = not opened.keys.all()
        show(opened.keys.create(caller, expires_at))
        if is_first:
            say("This is the store's first key: from now on every caller needs one.")


@app.command("list")
def list_keys(store: StoreOption = None, as_json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    with open_store(store) as opened:
        keys = [_described(key) for key in opened.keys.all()]
    if as_json:
        return show_json(keys)
    rows = [
        (
            key["name"],
            key["authority"] + (", operator" if key["operator"] else ""),
            ", ".join(key["tools"] or "*"),
            f"{key['rate']:g} in {key['rate_period']:g} s" if key["rate"] else "-",
            key["expires_at"] or "-",
            key["state"],
        )
        for key in keys
    ]
    return show_table(("NAME", "AUTHORITY", "TOOLS", "RATE", "EXPIRES", "STATE"), rows)


@app.command()
def revoke(name: Name, store: StoreOption = None) -> None:
    """Revoke a key. Running services follow within two seconds."""
    with open_store(store) as opened:
        opened.keys.revoke(name)
    say(f"Revoked the key of {name}.")


def _read_rate(text: str) -> tuple[float, float]:
    calls, slash, span = text.partition("/")
    period = read_seconds(span) if slash else 1.0
    try:
        if period and 0 < float(calls) < float("inf"):
            return float(calls), period
    except ValueError:
        pass
    raise ConfigError(f"--rate takes calls a second, or as in 600/min or 1000/h, not {text!r}.")


def _described(key: "Key") -> JsonObject:
    has_expired = key.expires_at is not None and key.expires_at <= time.time()
    return {
        "name": key.caller.name,
        "authority": key.caller.authority,
        "operator": key.caller.operator,
        "tools": key.caller.tools,
        "rate": key.caller.rate,
        "rate_period": key.caller.rate_period,
        "created_at": show_moment(key.created_at),
        "expires_at": show_moment(key.expires_at),
        "state": "revoked" if key.revoked_at else "expired" if has_expired else "active",
    }

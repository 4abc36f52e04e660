"""`toolwire rollout`"""

from typing import TYPE_CHECKING, Annotated

import typer

from toolwire.cli.output import say, show_json, show_table
from toolwire.cli.stores import StoreOption, open_store, read_seconds
from toolwire.cli.targets import AsJson
from toolwire.core.errors import ConfigError

if TYPE_CHECKING:
    from toolwire.store.rollouts import Release

app = typer.Typer()

ToolWord = Annotated[str, typer.Argument(help="The tool's id or name.")]
Version = Annotated[str | None, typer.Option(help="By default the highest.")]

_COLUMNS = {
    "tool": "TOOL",
    "version": "VERSION",
    "role": "ROLE",
    "percent": "SESSIONS %",
    "calls": "CALLS",
    "caller_errors": "CALLER ERRORS",
    "business_errors": "BUSINESS ERRORS",
    "tool_errors": "TOOL ERRORS",
    "p50_ms": "P50 MS",
    "p99_ms": "P99 MS",
}


@app.callback(invoke_without_command=True)
def rollout(command: typer.Context, store: StoreOption = None, as_json: AsJson = False) -> None:
    """Show, set, promote and roll back tools' versions. Running services follow within two seconds."""
    command.obj = store
    if not command.invoked_subcommand:
        show(command, as_json=as_json)


@app.command()
def show(
    command: typer.Context,
    tool: Annotated[
        str | None, typer.Argument(help="By default, every tool that has several versions.")
    ] = None,
    since: Annotated[str, typer.Option(help="The span that the figures cover.")] = "1h",
    store: StoreOption = None,
    as_json: AsJson = False,
) -> None:
    """Show each version's share, volume, failures and latency."""
    if (seconds := read_seconds(since)) is None:
        raise ConfigError("--since takes a span such as 15m, 12h or 7d.")
    with open_store(store or command.obj) as opened:
        releases = [opened.rollouts.find(tool)] if tool else opened.rollouts.all()
        rows = [row for release in releases for row in release.rows(opened.statistics, seconds)]
    if as_json:
        show_json(rows)
    elif rows:
        say(f"Figures for the last {since}. Latencies are estimated from buckets.")
        show_table(
            list(_COLUMNS.values()),
            [["-" if row[key] is None else row[key] for key in _COLUMNS] for row in rows],
        )
    else:
        say("No tool has been served from this store in several versions.")


@app.command("set")
def set_percent(
    command: typer.Context,
    tool: ToolWord,
    percent: Annotated[str, typer.Argument(help="Of sessions, from 0 to 100.")],
    version: Version = None,
    store: StoreOption = None,
) -> None:
    """Give a version a share of the sessions, whatever its code declares."""
    try:
        share = float(percent.removesuffix("%"))
    except ValueError:
        raise ConfigError(f"A percent is a number from 0 to 100, not {percent!r}.") from None
    _change(store or command.obj, tool, share, version)


@app.command()
def promote(
    command: typer.Context, tool: ToolWord, version: Version = None, store: StoreOption = None
) -> None:
    """Give a version every session that no higher canary takes."""
    _change(store or command.obj, tool, 100, version)


@app.command()
def rollback(
    command: typer.Context, tool: ToolWord, version: Version = None, store: StoreOption = None
) -> None:
    """Withdraw a version, also from callers who pin it."""
    _change(store or command.obj, tool, None, version)


@app.command()
def restore(
    command: typer.Context, tool: ToolWord, version: Version = None, store: StoreOption = None
) -> None:
    """Offer a rolled-back version again, at 0% of the sessions."""
    with open_store(store or command.obj) as opened:
        opened.rollouts.restore(tool, version)
        _say_state(opened.rollouts.find(tool))


@app.command()
def reset(command: typer.Context, tool: ToolWord, store: StoreOption = None) -> None:
    """Drop a tool's overrides, so that its code decides again."""
    with open_store(store or command.obj) as opened:
        opened.rollouts.reset(tool)
        _say_state(opened.rollouts.find(tool))


def _change(store: str | None, tool: str, percent: float | None, version: str | None) -> None:
    with open_store(store) as opened:
        opened.rollouts.set(tool, percent, version)
        _say_state(opened.rollouts.find(tool))


def _say_state(release: "Release") -> None:
    states = [
        f"{version} {release.role(version)} ({share:g}%)" for version, share in release.shares().items()
    ]
    say(f"{release.tool}: {', '.join(states)}")

"""`toolwire lint` and `toolwire diff`, which judge tools' descriptions."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from toolwire.cli.output import say, show, show_json
from toolwire.cli.targets import AsJson, Ca, Key, fail_if_incomplete, is_url
from toolwire.core.errors import ConfigError
from toolwire.core.tool import ToolInfo

Ignore = Annotated[list[str] | None, typer.Option(metavar="RULE", help="Switch a lint rule off. Repeatable.")]
Described = Annotated[
    str, typer.Argument(help="A service's URL, a .py file, module:name or an exported file.")
]


def lint(
    target: Described, ignore: Ignore = None, key: Key = None, ca: Ca = None, as_json: AsJson = False
) -> None:
    """Check tools against the design rules. Exits with 1 on an error."""
    from toolwire.cli.descriptions import load_descriptions
    from toolwire.schema.lint import lint as find_faults

    listing = load_descriptions(target, key, ca)
    findings = find_faults(listing.tools, ignore or ())
    errors = sum(finding.severity == "error" for finding in findings)
    if as_json:
        show_json(findings)
    else:
        for finding in findings:
            show(str(finding))
        say(f"Tools: {len(listing.tools)}. Errors: {errors}. Warnings: {len(findings) - errors}.")
    fail_if_incomplete(listing.missing)
    raise typer.Exit(1 if errors else 0)


def refuse_errors(tools: Sequence[ToolInfo], ignore: Iterable[str]) -> None:
    """Raises `ConfigError` with every lint error."""
    from toolwire.schema.lint import lint as find_faults

    if errors := [str(finding) for finding in find_faults(tools, ignore) if finding.severity == "error"]:
        raise ConfigError(
            "\n".join(["--strict refuses these tools. Mend them, or pass --ignore RULE.", *errors])
        )


def diff(
    old: Described,
    new: Described,
    key: Key = None,
    old_key: Annotated[
        str | None, typer.Option(envvar="TOOLWIRE_OLD_KEY", help="The key for OLD, when both are URLs.")
    ] = None,
    ca: Ca = None,
    as_json: AsJson = False,
) -> None:
    """Show what changed. Exits with 1 on a breaking change under an unchanged version."""
    from toolwire.cli.descriptions import load_descriptions
    from toolwire.schema.diff import diff as find_changes

    # A key goes to one service only.
    before = load_descriptions(old, old_key if is_url(new) else old_key or key, ca)
    after = load_descriptions(new, key, ca)
    # Before any output, because the tools of a missing source would show as added or removed.
    fail_if_incomplete([*before.missing, *after.missing])
    changes = find_changes(before.tools, after.tools)
    unannounced = dict.fromkeys(change.tool for change in changes if change.unannounced)
    if as_json:
        show_json([dataclasses.asdict(change) | {"unannounced": change.unannounced} for change in changes])
    else:
        for change in changes:
            label = "breaking" if change.breaking else "compatible"
            show(f"{label}: {change.tool}: {change.location}: {change.message}")
        say(f"Changes: {len(changes)}. Breaking: {sum(change.breaking for change in changes)}.")
    if unannounced:
        say(f"Callers of {', '.join(unannounced)} break with no new version. Raise it, or undo the change.")
        raise typer.Exit(1)

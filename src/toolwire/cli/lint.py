"""`toolwire lint`"""

from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from toolwire.cli.output import say, show, show_json
from toolwire.cli.targets import AsJson, Ca, Key, fail_if_incomplete
from toolwire.core.errors import ConfigError
from toolwire.core.tool import ToolInfo

Ignore = Annotated[list[str] | None, typer.Option(metavar="RULE", help="Switch a lint rule off. Repeatable.")]


def lint(
    target: Annotated[
        str, typer.Argument(help="A service's URL, a .py file, module:name or an exported file.")
    ],
    ignore: Ignore = None,
    key: Key = None,
    ca: Ca = None,
    as_json: AsJson = False,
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

"""`toolwire check`"""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from toolwire.cli.output import say, show, show_json
from toolwire.cli.targets import AsJson, Ca, fail_if_incomplete
from toolwire.core.errors import ConfigError, Failure
from toolwire.core.limits import Limits
from toolwire.core.values import JsonObject

if TYPE_CHECKING:
    from toolwire.client.conformance.findings import Report

_HEADINGS = {
    "standard": "Requirements of GB/Z 185.7 (read as JSON over HTTP, with its example field names)",
    "convention": "Toolwire's conventions (the standard does not ask for these, and they never fail)",
}


def check(
    url: Annotated[str, typer.Argument(help="A Toolwire service's base, or any service's full endpoint.")],
    tool: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_ID", help="Really run this tool, once, to judge its result."),
    ] = None,
    arguments: Annotated[str | None, typer.Option(metavar="JSON", help="That tool's arguments.")] = None,
    listen: Annotated[float, typer.Option(min=0.001, help="Seconds to listen for update notices.")] = 1.0,
    timeout: Annotated[
        float | None,
        typer.Option(min=0.001, help="Seconds to wait for an answer: by default 10, or 60 for a call."),
    ] = None,
    # The service may be anyone's, so TOOLWIRE_KEY, which is for one's own, is not read.
    key: Annotated[str | None, typer.Option(help="The bearer key to send. By default, none.")] = None,
    ca: Ca = None,
    as_json: AsJson = False,
) -> None:
    """Judge a service against GB/Z 185.7, clause by clause. Exits with 1 if it breaks a requirement."""
    from toolwire.client.conformance.endpoint import Unjudged
    from toolwire.client.conformance.flows import check_service

    if arguments is not None and tool is None:
        raise ConfigError("--arguments needs --tool, to name the tool that is to be run.")
    if not math.isfinite(listen + (timeout or 0)):
        raise ConfigError("--listen and --timeout take a finite number of seconds.")
    values = {} if arguments is None else _read_arguments(arguments)
    try:
        report = asyncio.run(
            check_service(url, key=key, ca=ca, tool=tool, arguments=values, listen=listen, timeout=timeout)
        )
    except Unjudged as error:
        say(f"Error: No verdict. {error}")
        raise typer.Exit(1) from None
    if as_json:
        show_json(report)
    else:
        _show_report(report)
    if not report.passed:
        raise typer.Exit(1)
    fail_if_incomplete(asyncio.run(_missing_sources(url, key, ca, timeout)))


async def _missing_sources(url: str, key: str | None, ca: str | None, timeout: float | None) -> Sequence[str]:
    """The tools of a gateway's source that is down were not judged."""
    from toolwire.client.remote import Remote

    remote = Remote(url, key=key, ca=ca)
    try:
        async with asyncio.timeout(timeout):
            return (await remote.listing(None, "")).missing
    except (Failure, TimeoutError):  # the report has already judged how it lists
        return ()
    finally:
        await remote.release()


def _read_arguments(text: str) -> JsonObject:
    from toolwire.schema.repair.text import read_strictly

    try:
        values = read_strictly(text.removeprefix("\ufeff"), Limits().nesting)
    except ValueError as error:
        raise ConfigError(f"--arguments cannot be read as JSON: {error}") from None
    if not isinstance(values, dict):
        raise ConfigError("""--arguments must be a JSON object, such as '{"date": "2025-11-20"}'.""")
    return values


def _show_report(report: "Report") -> None:
    show(f"Checked {report.endpoint}")
    for basis, findings in groupby(report.findings, key=lambda finding: finding.basis):
        show(f"\n{_HEADINGS[basis]}")
        for finding in findings:
            clause = finding.clause + (f" table {finding.table}" if finding.table else "")
            field = f"{finding.field}: " if finding.field else ""
            show(f"  {finding.verdict:<7}  {clause:<11}  {field}{finding.message}")
    counts = Counter(finding.verdict for finding in report.findings if finding.basis == "standard")
    outcome = "No requirement was seen broken" if report.passed else "The check failed"
    show(f"\n{outcome}: {counts['pass']} passed, {counts['fail']} failed, {counts['skipped']} skipped.")

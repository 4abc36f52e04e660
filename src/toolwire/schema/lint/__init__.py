"""The function-call contract's design rules: what makes a tool easy for a model to call correctly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from toolwire.core.errors import ConfigError, suggest
from toolwire.core.tool import ToolInfo
from toolwire.schema.lint.rules import RULES, Rule, Severity, Subject, positions_of, usual_spellings


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    tool: str
    location: str
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.tool}: {self.location}: {self.message} [{self.rule}]\n  {self.fix}"


def lint(tools: Sequence[ToolInfo], ignore: Iterable[str] = ()) -> list[Finding]:
    """Takes tools whose schemas are normalised. Raises `ConfigError` for an unknown rule in `ignore`."""
    rules = _rules_without(list(ignore))
    positions = [list(positions_of(tool)) for tool in tools]
    spellings = usual_spellings(position.name for listed in positions for position in listed)
    findings = (
        Finding(rule.id, rule.severity, tool.id, location, message, rule.fix)
        for tool, listed in zip(tools, positions, strict=True)
        for rule in rules
        for location, message in rule.check(Subject(tool, listed, spellings))
    )
    return list(dict.fromkeys(findings))


def _rules_without(ignored: list[str]) -> list[Rule]:
    ids = [rule.id for rule in RULES]
    for id in ignored:
        if id not in ids:
            advice = suggest(id, ids) or f" The rules are: {', '.join(ids)}."
            raise ConfigError(f"There is no lint rule {id!r}.{advice}")
    return [rule for rule in RULES if rule.id not in ignored]

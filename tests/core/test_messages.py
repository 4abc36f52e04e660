"""The catalog of messages, against the code that uses it."""

import ast
import string
import tomllib

from tests.support import ROOT

SOURCE = ROOT / "src" / "toolwire"
CATALOG = {
    f"{table}.{name}": template
    for table, templates in tomllib.loads((SOURCE / "core" / "messages.toml").read_text("utf-8")).items()
    for name, template in templates.items()
}
CALLS = [
    (f"{file.relative_to(SOURCE)}:{node.lineno}", node)
    for file in sorted(SOURCE.rglob("*.py"))
    for node in ast.walk(ast.parse(file.read_bytes()))
    if isinstance(node, ast.Call)
]
USES = [(place, call) for place, call in CALLS if ast.unparse(call.func) == "messages.text"]


def keys_of(node):
    """A key is a literal, or a choice between literals."""
    return keys_of(node.body) + keys_of(node.orelse) if isinstance(node, ast.IfExp) else [node.value]


def values_of(template):
    return {name for _, name, _, _ in string.Formatter().parse(template) if name is not None}


def test_each_use_gives_exactly_the_values_of_its_templates():
    for place, call in USES:
        needed = set().union(*(values_of(CATALOG[key]) for key in keys_of(call.args[0])))
        assert {keyword.arg for keyword in call.keywords} == needed, place


def test_every_template_is_used():
    assert {key for _, call in USES for key in keys_of(call.args[0])} == CATALOG.keys()

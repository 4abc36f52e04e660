"""The `authenticate` that a Python target gives to `create_app`. Whatever serves the target must keep it."""

import ast
from pathlib import Path

from toolwire.core.errors import ConfigError
from toolwire.server.authenticator import Authenticate, authenticators_of
from toolwire.service.service import Service


def authenticate_of(service: Service, file: Path | None) -> Authenticate | None:
    """`file` is the target's own. Raises `ConfigError` if there is a function that cannot be kept."""
    authenticators = authenticators_of(service)
    functions = [authenticator.custom for authenticator in authenticators if authenticator.custom is not None]
    if any(function != functions[0] for function in functions):
        raise ConfigError(
            f"Service {service.name!r} has apps with different authenticate functions, and only one could be "
            "kept. Run the app that you mean with uvicorn."
        )
    if not authenticators and file is not None and (line := _deferred_app_line(file)):
        raise ConfigError(
            f"{file}, line {line} gives create_app an authenticate, but does not run on import, so that check "
            "would be lost. Make the app at the top level of the file, or run the file yourself."
        )
    return functions[0] if functions else None


def refuse_as_source(service: Service, file: Path | None) -> None:
    if authenticate_of(service, file) is not None:
        raise ConfigError(
            f"Service {service.name!r} has an app with its own authenticate, which a gateway would bypass. "
            "Serve it on its own, and name its URL with gbz185."
        )


def apply_reloaded(served: Service, reloaded: Service, file: Path | None) -> None:
    """An edit may add or change the function. Only a restart removes it."""
    authenticate = authenticate_of(reloaded, file)
    if authenticate is None and any(
        authenticator.custom is not None for authenticator in authenticators_of(served)
    ):
        raise ConfigError("The app no longer has an authenticate. Restart to serve without it.")
    for authenticator in authenticators_of(served):
        authenticator.custom = authenticate


def _deferred_app_line(file: Path) -> int | None:
    """Of a `create_app(…, authenticate=…)` in a function or under `if __name__ == "__main__"`."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError):  # a compiled or zipped module has no source to read
        return None
    aliases = [node for node in nodes if isinstance(node, ast.alias) and node.name == "create_app"]
    names = {"create_app", *(alias.asname for alias in aliases)}
    for block in filter(_is_deferred, nodes):
        for call in ast.walk(block):
            if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] in names:
                given = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
                if given.get("authenticate", "None") != "None":
                    return call.lineno
    return None


def _is_deferred(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return "__name__" in ast.unparse(node.test)
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)

"""A `Service` from a Python file or from `module:name`."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
import types
from pathlib import Path

from toolwire.core.errors import ConfigError
from toolwire.gateway.authentication import apply_reloaded, refuse_as_source
from toolwire.service.service import Service

_PACKAGE = Path(__file__).parent.parent


class PythonTarget:
    """Can be loaded again after an edit, along with the modules beside it.

    Args:
        gateway_folder: Where the gateway's file is, if the target is one of its sources.
    """

    def __init__(self, target: str, gateway_folder: Path | None = None) -> None:
        self._target = target
        self._is_source = gateway_folder is not None
        self._first: Service | None = None
        source, colon, name = target.rpartition(":")
        self._name = name if colon and name.isidentifier() else None
        self._source = source if self._name else target
        base = gateway_folder or Path.cwd()
        is_module = (
            self._name and all(map(str.isidentifier, self._source.split("."))) and source[-3:] != ".py"
        )
        self.file = None if is_module else (base / self._source).resolve()
        self.folder = self.file.parent if self.file else base.resolve()
        self._imported: set[str] = set()

    def load(self) -> Service:
        """Raises `ConfigError` with a message that points into the user's own code."""
        if self.file and not self.file.is_file():
            raise ConfigError(
                f"There is no file {self.file}. Give a .py, .toml or .json file, or module:name."
            )
        for folder in (Path.cwd(), self.folder):
            _make_importable(folder)
        for name in self._imported:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        before = set(sys.modules)
        try:
            module = self._run_file(self.file) if self.file else importlib.import_module(self._source)
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{self._target} cannot be loaded. {_explain(error)}") from error
        finally:
            self._imported = {name for name in sys.modules.keys() - before if self._is_own(sys.modules[name])}
        service = self._service_in(module)
        if self._is_source:
            refuse_as_source(service, self.module_file)
        elif self._first is None:
            self._first = service
        else:  # the first service is still the one that is served, with the tools of this one
            apply_reloaded(self._first, service, self.module_file)
        return service

    @property
    def module_file(self) -> Path | None:
        """For `module:name`, it is known once the module is imported."""
        file = self.file or getattr(sys.modules.get(self._source), "__file__", None)
        return Path(file).resolve() if file else None

    @property
    def files(self) -> list[Path]:
        """Its own, as of the last load."""
        modules = filter(None, map(sys.modules.get, self._imported))
        return [*filter(None, [self.file]), *(Path(module.__file__ or "") for module in modules)]

    def _is_own(self, module: types.ModuleType) -> bool:
        file = getattr(module, "__dict__", {}).get("__file__")
        return isinstance(file, str) and Path(file).is_relative_to(self.folder) and _is_users(file)

    @staticmethod
    def _run_file(file: Path) -> types.ModuleType:
        name = file.stem.replace(".", "_")
        if name in sys.modules or name in sys.stdlib_module_names:  # a calendar.py must not hide Python's own
            name = f"toolwire_target_{len(sys.modules)}_{name}"
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(file)
        # From source, because cached bytecode misses an edit of the same size within the same second.
        exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
        return module

    def _service_in(self, module: types.ModuleType) -> Service:
        found = {name: value for name, value in vars(module).items() if isinstance(value, Service)}
        if self._name in found:
            return found[self._name]
        if self._name is None and len(set(found.values())) == 1:
            return next(iter(found.values()))
        if not found:
            raise ConfigError(f'{self._source} holds no Service. Add: service = Service("my-tools")')
        options = " or ".join(f"{self._source}:{name}" for name in found)
        raise ConfigError(f"Say which Service of {self._source} to use: {options}")


def _make_importable(folder: Path) -> None:
    """After the standard library, which a user's file must not hide, and before installed packages."""
    if str(folder) not in sys.path:
        installed = [index for index, entry in enumerate(sys.path) if entry.endswith("-packages")]
        sys.path.insert(min(installed, default=len(sys.path)), str(folder))


def _is_users(file: str) -> bool:
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), _PACKAGE)
    return not file.startswith("<") and not any(Path(file).is_relative_to(folder) for folder in libraries)


def _explain(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__)[2:] if _is_users(frame.filename)]
    if isinstance(error, SyntaxError):
        return (
            f"SyntaxError: {error.msg}\n  {error.filename}, line {error.lineno}: {(error.text or '').strip()}"
        )
    cause = str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        cause += f". Install it for {sys.executable}, or check the name."
    if isinstance(error, SystemExit):
        cause = 'It exits when imported. Put that code under: if __name__ == "__main__":'
    return cause + "".join(
        f"\n  {frame.filename}, line {frame.lineno}: {frame.line}" for frame in frames[-1:]
    )

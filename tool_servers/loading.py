"""Finding tools: in a file, in an installed module, or among the built-ins."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from tool_servers.kit import Tool

BUILTINS = ("calculator", "weather", "http", "filesystem", "shell")


class LoadError(Exception):
    """The tools can't be loaded. The message says where and why."""


def load_builtin(name: str, **options: Any) -> list[Tool]:
    try:
        tools: list[Tool] = importlib.import_module(f"tool_servers.builtins.{name}").tools(**options)
    except (TypeError, ValueError) as error:
        raise LoadError(f"the `{name}` built-in can't be used: {error}") from None
    return tools


def load_module(target: str) -> list[Tool]:
    """The tools of a file, a package's folder, or a module that can be imported by name."""
    module = import_target(target)
    tools = list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, Tool)))
    if not tools:
        raise LoadError(f"{target} has no function marked @tool")
    return tools


def import_target(target: str) -> ModuleType:
    """Run a file or a package's folder afresh, or import a module by name. Raises LoadError."""
    path = Path(target).absolute()
    try:
        return _run_file(path) if target.endswith(".py") or path.exists() else importlib.import_module(target)
    except (Exception, SystemExit) as error:
        raise LoadError(_locate(error, target)) from None


def _run_file(path: Path) -> ModuleType:
    name = f"_tools_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"  # it shadows no other module
    spec = importlib.util.spec_from_file_location(name, path / "__init__.py" if path.is_dir() else path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _locate(error: BaseException, target: str) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {error.msg}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f"{frames[0].filename}:{frames[0].lineno}" if frames else target
    return f"{place}: {type(error).__name__}: {str(error).partition(chr(10))[0]}"

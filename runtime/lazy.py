"""Lazy imports of a package's public names, so that start-up pays only for what is used."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path


@cache
def _read_public_names(package_name: str) -> dict[str, str]:
    """Map each name that the package imports under `if TYPE_CHECKING:` to its module."""
    import ast

    source = Path(str(sys.modules[package_name].__file__)).read_bytes()
    (block,) = (node for node in ast.parse(source).body if isinstance(node, ast.If))
    module_by_name: dict[str, str] = {}
    for node in block.body:
        assert isinstance(node, ast.ImportFrom)
        assert node.module
        for alias in node.names:
            if alias.name == "*":
                module_by_name |= _read_public_names(node.module)
            else:
                module_by_name[alias.name] = node.module
    return module_by_name


def create_lazy_accessors(
    package_name: str,
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return `__getattr__` and `__dir__` for a package.

    The package's `if TYPE_CHECKING:` block is the only list of its public names, so type checkers
    and the interpreter cannot disagree.
    """

    def list_names() -> list[str]:
        return sorted(_read_public_names(package_name))

    def get_attribute(name: str) -> object:
        if name == "__all__":
            return list_names()
        if module_name := _read_public_names(package_name).get(name):
            value = getattr(import_module(module_name), name)
            setattr(sys.modules[package_name], name, value)
            return value
        raise AttributeError(f"module {package_name!r} has no attribute {name!r}")

    return get_attribute, list_names

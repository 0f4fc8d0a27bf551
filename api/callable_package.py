"""`agree_decode.train` and `agree_decode.export` are both packages and functions."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def make_package_callable(package_name: str, function_module_name: str) -> None:
    """Make a package behave as the function of the same name in `function_module_name`."""
    function_name = package_name.rpartition(".")[2]

    class CallablePackage(ModuleType):
        @property
        def __wrapped__(self) -> Any:  # `inspect.signature` follows this attribute
            return getattr(import_module(function_module_name), function_name)

        @property
        def __doc__(self) -> str:  # type: ignore[override]
            import inspect

            signature = inspect.signature(self.__wrapped__).format(max_width=76)
            return f"{function_name}{signature}\n\n{inspect.getdoc(self.__wrapped__)}"

        def __call__(self, *arguments: Any, **keywords: Any) -> Any:
            return self.__wrapped__(*arguments, **keywords)

        def __reduce__(self) -> tuple[Any, ...]:
            return import_module, (package_name,)

        def __getattr__(self, name: str) -> ModuleType:
            if name.isidentifier() and name[0] != "_" and find_spec(f"{package_name}.{name}"):
                return import_module(f"{package_name}.{name}")
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}")

    import_module(package_name).__class__ = CallablePackage

"""Regular expressions that are compiled on first use, since one sentence needs few of them."""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self._pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        # Stored on the instance, so that later accesses bypass this method.
        value = self.__dict__[name] = getattr(re.compile(self._pattern, self._flags), name)
        return value


def compile_lazily(pattern: str, flags: int = 0) -> re.Pattern[str]:
    return cast(re.Pattern[str], _LazyPattern(pattern, flags))

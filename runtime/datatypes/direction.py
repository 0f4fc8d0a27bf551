"""The two decoding directions."""

from typing import Literal

Direction = Literal["l2r", "r2l"]
DIRECTIONS: tuple[Direction, Direction] = ("l2r", "r2l")

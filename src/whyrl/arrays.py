"""The array type that every package shares."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

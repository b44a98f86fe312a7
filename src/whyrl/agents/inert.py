"""Reading a pickle as plain data. Nothing that it names is imported or called."""

import io
import pickle
from typing import Any

import numpy as np

from whyrl.arrays import Array


class Inert:
    """Stands in for any class or function that a pickle names, and keeps what was handed to it."""

    origin = ""  # the dotted name that the pickle asked for
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.items: dict[Any, Any] = {}

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        return type("Inert", (Inert,), {"origin": f"{module}.{name}"})


def read_inert(content: bytes) -> Any:
    return _Reader(io.BytesIO(content)).load()


def as_array(value: Any) -> Array:
    """The numbers in a pickled NumPy array or scalar."""
    if not isinstance(value, Inert):
        return np.asarray(value, dtype=float)
    fortran = False
    if value.origin.endswith(".scalar"):
        (dtype, raw), shape = value.arguments, ()
    elif value.origin.endswith("._frombuffer"):
        raw, dtype, shape, order = value.arguments[:4]
        fortran = order == "F"
    else:
        _, shape, dtype, fortran, raw = value.state
    numbers = np.frombuffer(raw, np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1]))
    return numbers.reshape(shape, order="F" if fortran else "C").astype(float)

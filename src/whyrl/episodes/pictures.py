"""Image observations. Each distinct picture is kept once."""

from dataclasses import dataclass, field

import numpy as np

from whyrl.arrays import Array
from whyrl.errors import WhyRLError

MAX_BYTES = 2**31


@dataclass(frozen=True, eq=False)
class Pictures:
    """Index it for the picture of one observation, or of several."""

    frames: Array  # (distinct pictures, height, width, channels), of bytes
    shown: Array  # (observations,): indexes into `frames`

    def __len__(self) -> int:
        return len(self.shown)

    def __getitem__(self, index: int | slice | Array) -> Array:
        return self.frames[self.shown[index]]


@dataclass(eq=False)
class Album:
    """Gathers the pictures of one episode after another."""

    shape: tuple[int, ...] = ()
    places: dict[bytes, int] = field(default_factory=dict)
    shown: list[Array] = field(default_factory=list)

    def add(self, pictures: Pictures) -> None:
        self.shape = pictures.frames.shape[1:]
        used, order = np.unique(pictures.shown, return_inverse=True)
        places = [self.places.setdefault(pictures.frames[index].tobytes(), len(self.places)) for index in used]
        self.shown.append(np.array(places)[order])
        if len(self.places) * pictures.frames[0].size > MAX_BYTES:
            raise WhyRLError(
                f"The distinct pictures take more than {MAX_BYTES // 2**30} GiB. Record fewer episodes, or shrink "
                "the pictures with gymnasium.wrappers.ResizeObservation."
            )

    def pictures(self) -> Pictures | None:
        if not self.shown:
            return None
        frames = np.frombuffer(b"".join(self.places), dtype=np.uint8).reshape(-1, *self.shape)
        return Pictures(frames, np.concatenate(self.shown))

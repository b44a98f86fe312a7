"""A scripted MountainCar driver with one flaw, for the tour."""

from whyrl.arrays import Array

ENV = "MountainCar-v0"
LEFT, RIGHT = 0, 2


def driver(observation: Array) -> int:
    """Push the way that the car is rolling, but brake for no good reason when it comes fast over a certain spot."""
    position, velocity = observation
    if 0.0 < position < 0.25 and velocity > 0.02:
        return LEFT
    return RIGHT if velocity > 0 else LEFT

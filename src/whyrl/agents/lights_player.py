"""A scripted player of Lights, from its named variables."""

from functools import cache

from whyrl.arrays import Array
from whyrl.envs.lights import BUTTONS, ENABLED, FORWARD, FREE, LEFT, PRESSED, RIGHT, TOGGLE, faced

Pose = tuple[int, int, int]


def player(observation: Array) -> int:
    """Walks to the first button that is not pressed, and presses it once it is enabled."""
    x, y, heading, *buttons = (int(value) for value in observation[:6])
    wanted = next((index for index, state in enumerate(buttons) if state != PRESSED), None)
    if wanted is None:
        return LEFT
    action = _routes(BUTTONS[wanted]).get((x, y, heading), LEFT)
    return FORWARD if action == TOGGLE and buttons[wanted] != ENABLED else action  # Walking into a button waits.


@cache
def _routes(button: tuple[int, int]) -> dict[Pose, int]:
    """The first action of a shortest way from each pose, found backward from the button."""
    poses = [(x, y, heading) for x, y in FREE for heading in range(4)]
    routes = {pose: TOGGLE for pose in poses if faced(*pose) == button}
    for x, y, heading in (queue := list(routes)):
        earlier = {
            (*faced(x, y, (heading + 2) % 4), heading): FORWARD,
            (x, y, (heading + 1) % 4): LEFT,
            (x, y, (heading - 1) % 4): RIGHT,
        }
        for pose, action in earlier.items():
            if pose in poses and pose not in routes:
                routes[pose] = action
                queue.append(pose)
    return routes

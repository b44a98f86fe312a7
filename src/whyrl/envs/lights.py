"""Lights, the environment of Corcoll and Vicente: buttons turn lights on after a delay, and all three pay 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from whyrl.arrays import Array
from whyrl.envs import lights_picture
from whyrl.errors import WhyRLError, find_name, whole_number

VARIANTS = ("chain", "one-turns-all", "independent")
COLOURS = ("green", "red", "yellow")
ACTIONS = ("turn_left", "turn_right", "forward", "toggle")
LEFT, RIGHT, FORWARD, TOGGLE = range(4)
DISABLED, ENABLED, PRESSED = range(3)
SIZE = 8
LIGHTS, BUTTONS = ((2, 1), (2, 2), (2, 3)), ((5, 4), (5, 5), (5, 6))
HEADINGS = {"east": (1, 0), "south": (0, 1), "west": (-1, 0), "north": (0, -1)}
FREE = [(x, y) for x in range(1, SIZE - 1) for y in range(1, SIZE - 1) if (x, y) not in LIGHTS + BUTTONS]
VARIABLES = ["x", "y", "heading", *(f"{colour}_{part}" for part in ("button", "light") for colour in COLOURS)]
_HEADING, _BUTTON, _LIGHT = 2, 3, 6
_MOVES = list(HEADINGS.values())

Moment = tuple[int, str]
"""The step of an event, and its variable."""


@dataclass(frozen=True)
class TrueEvent:
    """For scoring only. A direct cause is a variable's latest change without which the event would not have come."""

    step: int
    variable: str
    controlled: bool
    causes: tuple[Moment, ...] = ()
    moot: tuple[Moment, ...] = ()  # without these the agent would stand inside a button or a light


def faced(x: int, y: int, heading: int) -> tuple[int, int]:
    return x + _MOVES[heading][0], y + _MOVES[heading][1]


class Lights(gym.Env[Array, Any]):
    """In "chain" each light enables the next button, in "one-turns-all" it turns on the next light, and in
    "independent" every button has its own light.

    `jitter` moves each delay by up to that many steps either way. `noise` is the deviation of a Gaussian reward on
    every step. `distractors` are variables that change by chance and affect nothing. The agent stands still on a step
    in which a light or a button changes by itself, unless events may be `simultaneous`.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        variant: str = "chain",
        pixels: bool = False,
        delay: int = 7,
        jitter: int = 0,
        distractors: int = 0,
        noise: float = 0.0,
        simultaneous: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.variant = VARIANTS[find_name("variant", variant.replace("_", "-"), VARIANTS)]
        self.jitter, extra = whole_number("jitter", jitter), whole_number("distractors", distractors)
        self.delay = whole_number("delay", delay, least=1 + self.jitter)
        if not 0 <= noise < np.inf:
            raise WhyRLError(f"noise is a standard deviation of 0 or more, not {noise}.")
        if pixels and extra:
            raise WhyRLError("Distractors are named variables, and the picture has no place for them.")
        self.pixels, self.noise, self.simultaneous, self.render_mode = pixels, noise, simultaneous, render_mode
        self.time_limit = 107 + 3 * self.delay
        self.variables = [*VARIABLES, *(f"distractor_{index}" for index in range(extra))]
        # Some distractors flicker, and some change as seldom as a light does.
        self._levels, self._rates = 2 + np.arange(extra) % 3, 0.5 / 3.0 ** (np.arange(extra) % 5)
        self.action_space = gym.spaces.Discrete(len(ACTIONS))
        named = gym.spaces.MultiDiscrete([SIZE, SIZE, 4, 3, 3, 3, 2, 2, 2, *self._levels])
        self.observation_space = gym.spaces.Box(0, 255, lights_picture.SHAPE, np.uint8) if pixels else named
        labels = {"heading": list(HEADINGS)}
        labels |= {f"{colour}_button": ["disabled", "enabled", "pressed"] for colour in COLOURS}
        labels |= {f"{colour}_light": ["off", "on"] for colour in COLOURS}
        names = {"actions": ACTIONS, "time_limit": self.time_limit}
        self.metadata = {**self.metadata, "whyrl": names if pixels else {**names, "variables": self.variables}}
        self.metadata["whyrl"]["labels"] = labels

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        later = DISABLED if self.variant == "chain" else ENABLED
        x, y = FREE[self.np_random.integers(len(FREE))]
        self.state = [x, y, int(self.np_random.integers(4)), ENABLED, later, later, 0, 0, 0]
        self._distractors = self.np_random.integers(self._levels)
        self._now = 0
        self._due: list[tuple[int, int, Moment]] = []  # when, which variable, and its cause
        self._changes: list[tuple[int, int, list[int], Moment | None]] = []  # when, which, the state before, its cause
        self._flickers: list[tuple[int, Array]] = []
        return self._observe(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if action not in range(len(ACTIONS)):
            raise WhyRLError(f"No action {action!r}. The actions are 0 to {len(ACTIONS) - 1}.")
        before = self.state.copy()
        firing = sorted(entry for entry in self._due if entry[0] <= self._now)[: None if self.simultaneous else 1]
        if self.simultaneous or not firing:
            self._act(int(action), before)
        for entry in firing:
            self._due.remove(entry)
            self._set(entry[1], 1, before, entry[2])
        if len(self._levels):
            moved = self.np_random.random(len(self._levels)) < self._rates
            self._distractors = (self._distractors + moved * self.np_random.integers(1, self._levels)) % self._levels
            self._flickers.append((self._now, moved))
        self._now += 1
        won = all(self.state[_LIGHT:])
        reward = won + (self.np_random.normal(0, self.noise) if self.noise else 0.0)
        return self._observe(), reward, won, not won and self._now >= self.time_limit, {}

    def render(self) -> Any:
        return self._picture() if self.render_mode else None

    def true_graph(self) -> list[TrueEvent]:
        """Every event of the episode so far, with its direct causes. For scoring only."""
        events = [
            self._own_event(index) if cause is None else TrueEvent(step, VARIABLES[variable], False, (cause,))
            for index, (step, variable, _, cause) in enumerate(self._changes)
        ]
        if all(self.state[_LIGHT:]):
            lights = tuple((event.step, event.variable) for event in events if event.variable.endswith("light"))
            # Where one light leads to the next, the earlier ones act through the last.
            needed = lights if self.variant == "independent" else lights[-1:]
            events += [TrueEvent(self._now - 1, goal, False, needed) for goal in ("reward", "terminated")]
        for step, moved in self._flickers:
            events += [TrueEvent(step, f"distractor_{index}", False) for index in np.flatnonzero(moved)]
        return sorted(events, key=lambda event: event.step)

    def _act(self, action: int, before: list[int]) -> None:
        ahead = faced(*before[:_BUTTON])
        if action in (LEFT, RIGHT):
            self._set(_HEADING, (before[_HEADING] + (1 if action == RIGHT else -1)) % 4, before)
        elif action == FORWARD and ahead in FREE:
            axis = before[_HEADING] % 2
            self._set(axis, ahead[axis], before)
        elif action == TOGGLE and ahead in BUTTONS and before[button := _BUTTON + BUTTONS.index(ahead)] == ENABLED:
            self._set(button, PRESSED, before)

    def _set(self, variable: int, value: int, before: list[int], cause: Moment | None = None) -> None:
        self.state[variable] = value
        self._changes.append((self._now, variable, before, cause))
        source, one_turns_all = (self._now, VARIABLES[variable]), self.variant == "one-turns-all"
        if _BUTTON <= variable < _LIGHT and value == PRESSED and (variable == _BUTTON or not one_turns_all):
            self._due.append((self._now + self._wait(), variable + 3, source))
        elif _LIGHT <= variable < _LIGHT + 2 and one_turns_all:
            self._due.append((self._now + self._wait(), variable + 1, source))
        elif _LIGHT <= variable < _LIGHT + 2 and self.variant == "chain":
            self._due.append((self._now + 1, variable - 2, source))

    def _wait(self) -> int:
        return self.delay + (int(self.np_random.integers(-self.jitter, self.jitter + 1)) if self.jitter else 0)

    def _own_event(self, index: int) -> TrueEvent:
        step, variable, state, _ = self._changes[index]
        if variable == _HEADING:
            return TrueEvent(step, "heading", True)
        happens: Callable[[list[int]], bool] = (
            (lambda other: other[_HEADING] == state[_HEADING] and faced(*other[:_BUTTON]) in FREE)
            if variable < _HEADING
            else (lambda other: faced(*other[:_BUTTON]) == BUTTONS[variable - _BUTTON] and other[variable] == ENABLED)
        )
        causes: dict[int, Moment] = {}
        moot, undecided = [], {0, 1, _HEADING, variable}
        for earlier, source, then, _ in reversed(self._changes[:index]):
            if source in undecided and earlier < step:
                stuck = [*state[:source], then[source], *state[source + 1 :]]
                if tuple(stuck[:2]) not in FREE and variable < _HEADING:
                    moot.append((earlier, VARIABLES[source]))
                elif not happens(stuck):
                    causes[source] = (earlier, VARIABLES[source])
                    undecided.remove(source)
        return TrueEvent(step, VARIABLES[variable], True, tuple(causes.values()), tuple(moot))

    def _observe(self) -> Array:
        return self._picture() if self.pixels else np.array([*self.state, *self._distractors], dtype=np.int64)

    def _picture(self) -> Array:
        buttons, lights = self.state[_BUTTON:_LIGHT], self.state[_LIGHT:]
        return lights_picture.draw(
            self.state[:_BUTTON], zip(BUTTONS, buttons, strict=True), zip(LIGHTS, lights, strict=True)
        )

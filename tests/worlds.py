"""Small environments whose true answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class World(gym.Env):
    """Subclasses give `start` and `move`, on a vector of `size` variables."""

    size, limit = 1, 30
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.size,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = np.array(self.start(), dtype=float), 0
        return self.state[: self.size].copy(), {}

    def step(self, action):
        state, reward, terminated = self.move(*self.state, action)
        self.state, self.time = np.array(state, dtype=float), self.time + 1
        return self.state[: self.size].copy(), float(reward), bool(terminated), self.time == self.limit, {}


class Slider(World):
    """Steer a point to 0 against some noise. The second variable wanders by itself, and matters to nothing."""

    size, action_space = 2, spaces.Discrete(3)

    def __init__(self, noise=0.0):
        super().__init__()
        self.noise = noise

    def start(self):
        return self.np_random.uniform(-2, 2, 2)

    def move(self, x, wind, action):
        moved = x + 0.2 * (action - 1) + (self.noise and self.np_random.normal(0, self.noise))
        return (moved, 0.9 * wind), -(x**2), False


def steer(observation):
    return 0 if observation[0] > 0.1 else 2 if observation[0] < -0.1 else 1


def steer_badly(observation):
    """Idles while the wind is strong, although the wind does nothing."""
    return 1 if observation[1] > 1 else steer(observation)


class Thruster(World):
    """A point mass with two continuous controls, of which the second only costs."""

    size, action_space = 2, spaces.Box(-1, 1, (2,))

    def start(self):
        return self.np_random.uniform(-1, 1, 2)

    def move(self, x, speed, action):
        return (x + 0.2 * speed, 0.9 * speed + 0.3 * action[0]), -(x**2) - 0.1 * action[1] ** 2, False


def thrust(observation):
    return np.array([np.clip(-2 * observation[0] - 2 * observation[1], -1, 1), 0.0])


class Base(World):
    """The paper's scenario in miniature: depots and barracks allow marines, and marines destroy things."""

    size, action_space = 5, spaces.Discrete(4)
    variables = ("workers", "depots", "barracks", "marines", "destroyed")
    actions = ("build_depot", "build_barracks", "train", "attack")

    def start(self):
        return self.np_random.integers(4, 16), 0, 0, 0, 0

    def move(self, workers, depots, barracks, marines, destroyed, action):
        hits = (action == 3) * (marines // 4)
        depots += (action == 0) * (workers // 6)
        barracks += (action == 1) * (workers >= 8)
        marines += (action == 2) * min(depots, barracks, 3)
        return (workers, depots, barracks, marines, destroyed + hits), hits, False


class Warehouse(World):
    """Orders arrive three steps late, and those under way are not in the observation."""

    def start(self):
        return 4, 0, 0

    def move(self, stock, arriving, under_way, action):
        sold = min(stock, self.np_random.poisson(1.5))
        return (stock - sold + arriving, under_way, 4 * action), sold - action - 0.05 * stock, False


def restock(observation):
    return int(observation[0] < 3)


class Umbrella(World):
    """Only the first action counts, it changes nothing that can be seen, and it is paid at the very end."""

    size, limit = 2, 15

    def start(self):
        return self.np_random.integers(2), 0, 0

    def move(self, rain, time, carried, action):
        carried = action if time == 0 else carried
        last = time + 1 == self.limit
        return (rain, time + 1, carried), last * (1 if carried == rain else -1), last


def balance(observation):
    """Keeps CartPole up."""
    return int(observation @ [0.1, 0.3, 3.0, 1.0] > 0)


def planner(env, gamma=0.97):
    """The optimal agent of one of Gymnasium's toy-text environments, by value iteration."""
    table = env.unwrapped.P
    values = np.zeros(len(table))
    for _ in range(120):
        worth = np.array(
            [
                [sum(p * (r + gamma * values[s] * (not end)) for p, s, r, end in own) for own in table[state].values()]
                for state in range(len(table))
            ]
        )
        values = worth.max(axis=1)
    return lambda observation: int(worth[observation].argmax())

"""Small environments in which it is known which actions earn the reward. Each has one of the hard cases."""

import gymnasium as gym
import numpy as np


class Puzzle(gym.Env):
    """The observation is the attributes named in `variables`. `earned` lists the steps that truly brought reward."""

    variables, actions, limit = (), (), 40

    def __init__(self, **options):
        vars(self).update(options)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.variables),), np.float64)
        self.action_space = gym.spaces.Discrete(len(self.actions))
        self.metadata = {"whyrl": {"variables": self.variables, "actions": self.actions, "time_limit": self.limit}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        vars(self).update(dict.fromkeys(self.variables, 0), now=0, done=False, earned=[])
        self.begin()
        return self._seen(), {}

    def step(self, action):
        reward = self.act(self.actions[action]) or 0.0
        self.now += 1
        return self._seen(), reward, self.done, self.now >= self.limit and not self.done, {}

    def begin(self):
        pass

    @property
    def last(self):
        return self.now == self.limit - 1

    def walk(self, action, length):
        self.position = int(np.clip(self.position + (action == "right") - (action == "left"), 0, length - 1))

    def chance(self, probability):
        return self.np_random.random() < probability

    def _seen(self):
        return np.array([getattr(self, name) for name in self.variables], dtype=float)


class Corridor(Puzzle):
    """A key opens a door on the way to the goal. The key can be put back, the door shut, and the lever does nothing."""

    variables, actions, limit = ("position", "key", "door", "lever"), ("left", "right", "use", "drop"), 150

    def begin(self):
        self.position, self.taken = 1, None

    def act(self, action):
        if not (action == "right" and self.position == 3 and not self.door):
            self.walk(action, 6)
        if action == "use" and self.position == 0 and not self.key:
            self.key, self.taken = 1, self.now
        elif action == "drop" and self.position == 0:
            self.key = 0
        elif action == "use" and self.position == 2:
            self.lever = 1 - self.lever
        elif action == "use" and self.position == 3 and self.key:
            self.door, self.opened = 1 - self.door, [self.taken, self.now]
        if self.position == 5:
            self.done, self.earned = True, self.opened
            return 1.0


class Bell(Puzzle):
    """Ringing at one place changes nothing that can be seen, and pays `delay` steps later, give or take `jitter`."""

    variables, actions, limit, delay, jitter = ("position",), ("left", "right", "ring", "wait"), 80, 20, 0

    def begin(self):
        self.position, self.due = int(self.np_random.integers(8)), {}

    def act(self, action):
        self.walk(action, 8)
        if action == "ring" and self.position == 6:
            self.due[self.now + self.delay + int(self.np_random.integers(-self.jitter, self.jitter + 1))] = self.now
        if self.now in self.due:
            self.earned.append(self.due[self.now])
            return 1.0


class Latch(Puzzle):
    """A hidden latch, set at one place, decides the reward at the end."""

    variables, actions = ("position",), ("left", "right", "press", "wait")

    def act(self, action):
        self.walk(action, 6)
        if action == "press" and self.position == 3 and not self.earned:
            self.earned = [self.now]
        return float(self.last and bool(self.earned))


class Forecast(Puzzle):
    """Only the first action counts: it must match the weather. `shown` says whether the choice can be seen."""

    variables, actions, limit, shown = ("rain", "umbrella", "time_left", "gust"), ("leave", "take"), 20, True

    def begin(self):
        self.rain, self.umbrella, self.time_left = self.chance(0.5), self.shown and self.chance(0.5), 1.0

    def act(self, action):
        if self.now == 0:
            self.taken, self.earned = action == "take", [0]
            self.umbrella = self.taken and self.shown
        self.time_left, self.gust, self.done = 1 - (self.now + 1) / self.limit, self.chance(0.5), self.last
        return 2.0 * (self.taken == self.rain if self.last else self.chance(0.5)) - 1


class Levers(Puzzle):
    """The end pays 5 regardless, 1 more for one lever, 2 more for another, and 4 less for a third."""

    variables, actions, limit = ("position", "small", "large", "bad"), ("left", "right", "pull"), 30

    def begin(self):
        self.position, self.worth = int(self.np_random.integers(7)), {}

    def act(self, action):
        self.walk(action, 7)
        name, worth = {1: ("small", 1), 3: ("large", 2), 5: ("bad", -4)}.get(self.position, (None, 0))
        if action == "pull" and name and not getattr(self, name):
            setattr(self, name, 1)
            self.worth[self.now] = worth
            self.earned.append(self.now)
        return self.last * (5.0 + sum(self.worth.values()))


class Either(Puzzle):
    """Either switch is enough to win at the end."""

    variables, actions = ("position", "one", "other"), ("left", "right", "flip")

    def begin(self):
        self.position = int(self.np_random.integers(9))

    def act(self, action):
        self.walk(action, 9)
        if action == "flip" and self.position in (2, 6):
            setattr(self, "one" if self.position == 2 else "other", 1)
            self.earned = self.earned or [self.now]
        return float(self.last and (self.one or self.other))


class Mine(Puzzle):
    """Ore is dug at one end and counted at the end of the day."""

    variables, actions, limit = ("position", "ore"), ("left", "right", "dig", "rest"), 50

    def act(self, action):
        self.walk(action, 6)
        if action == "dig" and self.position == 4:
            self.ore += 1
            self.earned.append(self.now)
        return self.last * float(self.ore)


class Courier(Puzzle):
    """Each parcel that is fetched and delivered pays 10. Every step costs 0.1, and a kick costs 2 more."""

    variables, actions, limit = ("position", "parcel", "delivered"), ("left", "right", "handle", "kick"), 200

    def act(self, action):
        self.walk(action, 4)
        if action == "handle" and self.position == 3 and not self.parcel:
            self.parcel, self.fetched = 1, self.now
        elif action == "handle" and self.position == 0 and self.parcel:
            self.parcel, self.delivered = 0, self.delivered + 1
            self.earned += [self.fetched, self.now]
            return 9.9
        self.earned += [self.now] * (action == "kick")
        return -0.1 - 2 * (action == "kick")


class Kiln(Puzzle):
    """Once lit, a noisy temperature climbs until the pot is fired. The draught is noise."""

    variables, actions, limit = ("position", "lit", "temperature", "draught"), ("left", "right", "light"), 70

    def begin(self):
        self.temperature = self.np_random.normal(20, 2)

    def act(self, action):
        self.temperature += 0.03 * ((120 if self.lit else 20) - self.temperature) + self.np_random.normal(0, 0.3)
        self.draught = self.np_random.normal()
        self.walk(action, 6)
        if action == "light" and self.position == 4 and not self.lit:
            self.lit, self.earned = 1, [self.now]
        self.done = self.temperature > 70
        return float(self.done)


class Dose(Puzzle):
    """A rare action makes a noisy level jump 10 steps later, and nothing shows the wait. A high level pays."""

    variables, actions, limit = ("level",), (*"abcdefghijklmnopqrs", "dose"), 60

    def begin(self):
        self.due = {}

    def act(self, action):
        if action == "dose":
            self.due[self.now + 10] = self.now
        before = self.level
        self.level = 0.5 * self.level + self.np_random.normal(0, 0.2) + 6 * (self.now in self.due)
        if self.level > 5 >= before:
            self.earned.append(self.due.get(self.now))
            return 1.0


class Lottery(Puzzle):
    """Rewards come by chance alone: rarely, or when a lamp that nobody controls comes on."""

    variables, actions, lamp_pays = ("position", "switch", "lamp"), ("left", "right", "flip"), False

    def act(self, action):
        self.walk(action, 5)
        self.switch = 1 - self.switch if action == "flip" and self.position == 2 else self.switch
        was, self.lamp = self.lamp, self.chance(0.8 if self.lamp else 0.03)
        return float(self.lamp and not was if self.lamp_pays else self.chance(0.01))


class Machine(Puzzle):
    """It breaks by chance, and pays for each step that it runs after a repair. It starts broken."""

    variables, actions, limit = ("position", "running"), ("left", "right", "repair"), 100

    def act(self, action):
        paid = float(self.running)
        self.walk(action, 5)
        if self.running:
            self.earned += [self.repaired] * (self.repaired not in self.earned)
            self.running = not self.chance(0.1)
        elif action == "repair" and self.position == 2:
            self.running, self.repaired = 1, self.now
        return paid


class Gamble(Puzzle):
    """A ticket wins at the end, but only six times in ten."""

    variables, actions, limit = ("position", "ticket"), ("left", "right", "buy"), 25

    def act(self, action):
        self.walk(action, 5)
        if action == "buy" and self.position == 3 and not self.ticket:
            self.ticket, self.bought = 1, self.now
        if self.last and self.ticket and self.chance(0.6):
            self.earned = [self.bought]
            return 3.0


class Fuse(Puzzle):
    """A fuse that is lit goes off three steps later."""

    variables, actions, limit = ("lit", "bang"), ("wait", "idle", "strike"), 12

    def act(self, action):
        if self.lit:
            self.bang = self.done = self.now == self.earned[0] + 3
        elif action == "strike":
            self.lit, self.earned = 1, [self.now]
        return float(self.done)


class Shortcut(Puzzle):
    """A coin beside the start ends the episode for little. The vault pays far more, a while after its far switch."""

    variables, actions, limit = ("position", "switch"), ("left", "right", "use"), 60

    def begin(self):
        self.position = 1

    def act(self, action):
        self.walk(action, 7)
        if action == "use" and self.position == 6 and not self.switch:
            self.switch, self.earned = 1, [self.now]
        vault = bool(self.switch and self.now == self.earned[0] + 12)
        self.done = vault or (action == "use" and self.position == 0)
        return 1.0 if vault else 0.2 * self.done


class Errand(Corridor):
    """The corridor with a cost for each step, so that any loitering or repeating shows in the return."""

    def act(self, action):
        return (super().act(action) or 0.0) - 0.005

"""Training the published model: first the discrete VAE alone, then attention and the forward model end to end."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from whyrl.arrays import Array
from whyrl.episodes.data import Episodes
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.paper import vae
from whyrl.hindsight.paper.attention import SLOTS, LookAhead
from whyrl.hindsight.paper.model import KINDS, Coding, PaperModel
from whyrl.regression.statistics import distinct

WINDOW = 64
_BATCH = 96
_ROUND = 250  # batches between two looks at the held-out loss
_MOST_ROUNDS = 12


class Networks(nn.Module):
    """`groups` counts the variables, the reward and termination. A picture's codes replace the variables."""

    def __init__(self, groups: int, controls: int, channels: int, window: int) -> None:
        super().__init__()
        self.window, self.coder = window, vae.EventCoder(channels) if channels else None
        sizes = (vae.GROUPS + 2, vae.CODES + 1) if channels else (groups, KINDS + 1)
        self.look_ahead = LookAhead(*sizes, controls, window)

    @classmethod
    def restored(cls, weights: dict[str, Array], groups: int, window: int) -> Self:
        channels = weights["coder.encoder.0.weight"].shape[1] if "coder.encoder.0.weight" in weights else 0
        with torch.random.fork_rng([]):
            networks = cls(groups, weights["look_ahead.action.weight"].shape[1], channels, window)
        networks.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        return networks.eval()

    @property
    def device(self) -> torch.device:
        return self.look_ahead.positions.device

    @torch.no_grad()
    def hypotheses(self, episode: Episodes, codes: Array) -> Iterator[tuple[int, bool, Array, Array]]:
        """For each phenomenon: its step, whether it is the reward or the end, and its evidence's places and weights."""
        log = _Log.of(self, episode, codes)
        for chosen in torch.arange(len(log.rows)).split(512):
            phenomenon, evidence, hidden = log.batch(self, chosen)
            _, places, weights = self.look_ahead.select(self.look_ahead.embed(phenomenon), evidence, hidden)
            yield from zip(
                log.rows[chosen].tolist(), log.goal[chosen].tolist(), places.numpy(), weights.numpy(), strict=True
            )


@dataclass(frozen=True, eq=False)
class _Log:
    """A step's reward and ending are a second phenomenon, which comes just after the change in the observation."""

    events: Tensor  # (kinds, groups): the distinct changes in the observation
    kind: Tensor  # (steps,)
    actions: Tensor
    step: Tensor
    rows: Tensor  # (phenomena,)
    goal: Tensor
    phenomena: Tensor  # (phenomena, groups)

    @classmethod
    def of(cls, networks: Networks, episodes: Episodes, codes: Array) -> Self:
        steps = Transitions.of(episodes)
        if networks.coder:
            pairs, places = _picture_pairs(episodes)
            with torch.no_grad():
                blocks = (
                    _events(episodes, block, networks.device) for block in np.array_split(pairs, len(pairs) // 512 + 1)
                )
                coded = torch.cat([networks.coder.encode(block) for block in blocks]).cpu().numpy() + 1
            codes = np.c_[(coded * (pairs[:, :1] != pairs[:, 1:]))[places], codes[:, -2:]]
        is_goal = np.arange(codes.shape[1]) >= codes.shape[1] - 2
        rows = [np.flatnonzero(codes[:, kind].any(axis=1)) for kind in (~is_goal, is_goal)]
        goal = np.repeat([False, True], [len(each) for each in rows])
        actions = episodes.action_set.columns(steps.actions).astype(np.float32)
        phenomena = codes[np.concatenate(rows)] * (goal[:, None] == is_goal)
        firsts, kind = distinct(codes * ~is_goal)
        arrays = codes[firsts] * ~is_goal, kind, actions, steps.step, np.concatenate(rows), goal, phenomena
        return cls(*(torch.tensor(each, device=networks.device) for each in arrays))

    def batch(self, networks: Networks, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The phenomena, their evidence, and which of it is masked: later, before the episode, or no event at all."""
        rows, lags = self.rows[chosen], torch.arange(networks.window + 1, device=chosen.device)
        earlier = (rows[:, None] - lags).clamp(min=0)
        kinds, places = self.kind[earlier].unique(return_inverse=True)  # Equal events are embedded once.
        hidden = (lags > self.step[rows, None]) | ((lags == 0) & ~self.goal[chosen, None])
        embedded = networks.look_ahead.embed(self.events[kinds]).index_select(0, places.flatten())
        embedded = embedded.unflatten(0, hidden.shape) * ~hidden[..., None]
        hidden = nn.functional.pad(hidden | ~self.events[kinds].any(dim=1)[places], (1, 0))
        return self.phenomena[chosen], networks.look_ahead.evidence(embedded, self.actions[rows]), hidden


def _picture_pairs(episodes: Episodes) -> tuple[Array, Array]:
    """The distinct pairs of a picture and the next, and each step's place among them."""
    assert episodes.pictures is not None
    rows = np.arange(len(episodes.rewards))
    rows += episodes.episode_at(rows)
    return np.unique(episodes.pictures.shown[np.c_[rows, rows + 1]], axis=0, return_inverse=True)


def _events(episodes: Episodes, pairs: Array, device: torch.device) -> Tensor:
    assert episodes.pictures is not None
    return vae.EventCoder.events(*(torch.tensor(episodes.pictures.frames[side], device=device) for side in pairs.T))


def fit_paper_model(episodes: Episodes, seed: int, window: int = WINDOW, jointly: bool = True) -> PaperModel:
    """Unless `jointly`, the forward model learns from random evidence, and is frozen before attention learns."""
    steps = Transitions.of(episodes)
    coding, channels = Coding.of(steps), episodes.pictures.frames.shape[3] if episodes.pictures else 0
    codes = coding(steps)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        networks = Networks(codes.shape[1], len(episodes.action_set.names), channels, window)
        networks.to("cuda" if torch.cuda.is_available() else "cpu")
        if networks.coder:
            _train_coder(networks, networks.coder, episodes)
        _train_attention(networks, _Log.of(networks, episodes, codes), jointly)
    weights = {name: value.cpu().numpy() for name, value in networks.state_dict().items()}
    return PaperModel(coding, weights, window, int(np.count_nonzero(codes[:, -2])))


def _train_coder(networks: Networks, coder: vae.EventCoder, episodes: Episodes) -> None:
    pairs = _picture_pairs(episodes)[0]
    pairs, batches = pairs[pairs[:, 0] != pairs[:, 1]], [0]

    def loss(chosen: Tensor) -> Tensor:
        batches[0] += networks.training
        return coder.loss(
            _events(episodes, pairs[chosen.cpu().numpy()], networks.device), max(0.3, 0.998 ** batches[0])
        )

    _train(networks, coder.parameters(), loss, torch.ones(len(pairs), device=networks.device))


def _train_attention(networks: Networks, log: _Log, jointly: bool) -> None:
    model = networks.look_ahead
    # A rare kind of event is drawn more often than it happened, or the reward would hardly be seen.
    kinds = log.phenomena.unique(dim=0, return_inverse=True)[1]
    weights = kinds.bincount()[kinds].float() ** -0.5

    def attended(chosen: Tensor) -> Tensor:
        phenomenon, evidence, hidden = log.batch(networks, chosen)
        return model.loss(model.select(model.embed(phenomenon), evidence, hidden)[0], phenomenon)

    def drawn(chosen: Tensor) -> Tensor:
        phenomenon, evidence, hidden = log.batch(networks, chosen)
        chances = (~hidden + 1e-9) / (1 + torch.arange(hidden.shape[1], device=hidden.device)) ** 0.7
        places = torch.multinomial(chances, SLOTS)[:, torch.randperm(SLOTS)]
        return model.loss(evidence.take_along_dim(places[..., None], dim=1), phenomenon)

    if not jointly:
        _train(networks, model.parameters(), drawn, weights)
    _train(
        networks,
        model.parameters() if jointly else [*model.query.parameters(), *model.key.parameters()],
        attended,
        weights,
    )


def _train(
    networks: Networks, parameters: Iterable[nn.Parameter], loss: Callable[[Tensor], Tensor], weights: Tensor
) -> None:
    """On examples drawn by weight, until the loss on a held-out seventh of them stops falling."""
    optimiser = torch.optim.Adam(parameters, lr=2e-3, fused=True)
    held_out = torch.arange(len(weights), device=weights.device) % 7 == 3
    checks, best, stale = torch.multinomial(weights * held_out + 1e-12, 1024, replacement=True), float("inf"), 0
    for _ in range(_MOST_ROUNDS):
        networks.train()
        for chosen in torch.multinomial(weights * ~held_out, _ROUND * _BATCH, replacement=True).split(_BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(loss(chosen))
            optimiser.step()
        networks.eval()
        with torch.no_grad():
            score = loss(checks).item()
        best, stale = min(best, score), 0 if score < 0.98 * best - 0.002 else stale + 1
        if stale == 2:
            break

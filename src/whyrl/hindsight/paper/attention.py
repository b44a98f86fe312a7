"""Look-ahead attention and the forward model (Corcoll and Vicente, section 2.1)."""

import torch
from torch import Tensor, nn

SLOTS = 3
_WIDTH = 48


def _mlp(*sizes: int) -> nn.Sequential:
    layers = [part for pair in zip(sizes, sizes[1:], strict=False) for part in (nn.Linear(*pair), nn.ReLU())]  # noqa: RUF007
    return nn.Sequential(*layers[:-1])


class LookAhead(nn.Module):
    """An event is one code from each of several groups. The evidence is the action, and then the events by lag."""

    def __init__(self, groups: int, codes: int, controls: int, window: int) -> None:
        super().__init__()
        self.groups, self.codes = groups, codes
        self.events = nn.Linear(groups * codes, _WIDTH, bias=False)
        nn.init.normal_(self.events.weight, std=0.5)
        self.action = nn.Linear(controls, _WIDTH)
        # Positions are relative to the phenomenon, so the action's is the same wherever in the episode it is.
        self.positions = nn.Parameter(0.5 * torch.randn(window + 2, _WIDTH))
        self.query, self.key = _mlp(_WIDTH, _WIDTH, SLOTS * _WIDTH), _mlp(_WIDTH, _WIDTH, _WIDTH)
        self.forward_model = _mlp(SLOTS * _WIDTH, 128, 128, groups * codes)

    def embed(self, events: Tensor) -> Tensor:
        """(n, groups) to (n, width). Code 0 is no change, and adds nothing."""
        offsets = self.codes * torch.arange(self.groups, device=events.device)
        flags = torch.zeros(len(events), self.groups * self.codes, device=events.device)
        return self.events(flags.scatter_(1, events + offsets, (events > 0).float()))

    def evidence(self, embedded: Tensor, actions: Tensor) -> Tensor:
        """(batch, 1 + lags, width), from the embedded events at lags 0 and up, and the last action."""
        return torch.cat([self.action(actions)[:, None], embedded], dim=1) + self.positions

    def select(self, phenomenon: Tensor, evidence: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The hypothesis (batch, slots, width), the place of each piece, and its attention weight.

        Each slot takes its best piece that is still free. The choice is hard, and its gradient is the softmax's.
        """
        queries = self.query(phenomenon).view(-1, SLOTS, _WIDTH)
        scores = queries @ self.key(evidence).transpose(1, 2) / _WIDTH**0.5
        choices, places, weights = [], [], []
        for slot in scores.unbind(dim=1):
            soft = slot.masked_fill(hidden, -1e4).softmax(dim=1)
            place = torch.multinomial(soft, 1) if self.training else soft.argmax(dim=1, keepdim=True)
            hard = torch.zeros_like(soft).scatter(1, place, 1.0)
            choices.append(hard + soft - soft.detach())
            places.append(place)
            weights.append(soft.gather(1, place) * ~hidden.gather(1, place))
            hidden = hidden | hard.bool()
        return torch.stack(choices, dim=1) @ evidence, torch.cat(places, dim=1), torch.cat(weights, dim=1)

    def loss(self, hypothesis: Tensor, phenomenon: Tensor) -> Tensor:
        """Of predicting the phenomenon's codes (batch, groups) from the hypothesis alone."""
        logits = self.forward_model(hypothesis.flatten(1)).view(-1, self.codes)
        return nn.functional.cross_entropy(logits, phenomenon.flatten(), reduction="sum") / len(phenomenon)

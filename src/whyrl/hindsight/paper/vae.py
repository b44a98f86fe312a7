"""The convolutional discrete VAE that turns the difference of two pictures into a few codes."""

import torch
from torch import Tensor, nn

GROUPS, CODES = 4, 16
_SIDE = 64


class EventCoder(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(nn.Conv2d(channels, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 16, 2, 2), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(16 * 8 * 8, 128), nn.ReLU(), nn.Linear(128, GROUPS * CODES), nn.LayerNorm(GROUPS * CODES)),
        )
        self.decoder = nn.Sequential(
            *(nn.Linear(GROUPS * CODES, 128), nn.ReLU(), nn.Linear(128, 16 * 8 * 8), nn.ReLU()),
            *(nn.Unflatten(1, (16, 8, 8)), nn.ConvTranspose2d(16, 16, 2, 2), nn.ReLU()),
            nn.ConvTranspose2d(16, channels, 4, 4),
        )

    @staticmethod
    def events(before: Tensor, after: Tensor) -> Tensor:
        """From bytes (batch, height, width, channels) to differences (batch, channels, 64, 64)."""
        difference = (after.float() - before.float()).permute(0, 3, 1, 2) / 128
        return (
            nn.functional.adaptive_avg_pool2d(difference, _SIDE)
            if difference.shape[2:] != (_SIDE, _SIDE)
            else difference
        )

    def _logits(self, events: Tensor) -> Tensor:
        return 4 * self.encoder(events).view(-1, GROUPS, CODES)

    def encode(self, events: Tensor) -> Tensor:
        return self._logits(events).argmax(dim=2)

    def loss(self, events: Tensor, temperature: float) -> Tensor:
        """The negative evidence lower bound, with the codes relaxed by the Gumbel softmax."""
        logits = self._logits(events)
        rebuilt = self.decoder(nn.functional.gumbel_softmax(logits, tau=temperature).flatten(1))
        divergence = (logits.softmax(dim=2) * (logits.log_softmax(dim=2) + torch.tensor(CODES).log())).sum()
        return ((rebuilt - events).square().sum() + 0.05 * divergence) / len(events)

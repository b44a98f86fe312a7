"""RUDDER (Arjona-Medina et al., 2019): an LSTM predicts the return, and each step earns the change in its guess."""

import numpy as np
import torch
from torch import Tensor, nn


class Rudder(nn.Module):
    def __init__(self, variables: int, actions: int, hidden: int = 32, rate: float = 0.01) -> None:
        super().__init__()
        self.actions = actions
        self.lstm, self.head = nn.LSTM(variables + actions, hidden, batch_first=True), nn.Linear(hidden, 1)
        with torch.no_grad():  # A cell starts out keeping what it has and adding little, as in the authors' model.
            self.lstm.bias_ih_l0[:hidden] -= 2
            self.lstm.bias_ih_l0[hidden : 2 * hidden] += 6
        self.optimiser = torch.optim.Adam(self.parameters(), lr=rate)

    def inputs(self, observations: np.ndarray, actions: np.ndarray) -> Tensor:
        """The first observation and then the differences, beside the actions."""
        changes = np.diff(observations, axis=0)
        changes[0] = observations[1] / (1 + np.abs(observations[1]).max())
        return torch.tensor(np.c_[changes, np.eye(self.actions)[actions]], dtype=torch.float32)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.lstm(inputs)[0])[..., 0]

    def learn(self, sequences: list[Tensor], returns: np.ndarray, updates: int, rng: np.random.Generator) -> None:
        """Episodes with a rare return are drawn more often."""
        kinds = np.digitize(returns, np.linspace(returns.min(), returns.max(), 6)[1:-1])
        chances = 1 / np.bincount(kinds)[kinds]
        for _ in range(updates):
            chosen = rng.choice(len(sequences), 16, p=chances / chances.sum())
            lengths = torch.tensor([len(sequences[index]) for index in chosen])
            guesses = self(nn.utils.rnn.pad_sequence([sequences[index] for index in chosen], batch_first=True))
            errors = (guesses - torch.tensor(returns[chosen], dtype=torch.float32)[:, None]) ** 2
            within = torch.arange(errors.shape[1]) < lengths[:, None]
            loss = errors[torch.arange(len(chosen)), lengths - 1].mean() + 0.5 * errors[within].mean()
            self.optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            self.optimiser.step()

    @torch.no_grad()
    def credit(self, inputs: Tensor, total: float, start: float = 0.0) -> np.ndarray:
        """The first step earns the guess less `start`, and what the last guess misses is spread evenly."""
        guesses = self(inputs[None])[0].numpy().astype(float)
        return np.diff(guesses, prepend=start) + (total - guesses[-1]) / len(guesses)

"""A small LSTM in PyTorch on the last known values, with the task's features beside its state."""

from typing import Annotated

import numpy as np
import torch
from msgspec import Meta

from featurestore.models.base import Fitted, Forecast, Model, Needs
from featurestore.models.matrix import learn_columns, standardised
from featurestore.models.rows import Floats, Rows
from featurestore.project import Target

_HELD_OUT, _PATIENCE, _BATCHES, _ROWS_AT_ONCE = 0.2, 10, 200, 10_000
_WEIGHT = "weight/"

torch.set_num_threads(1)


class _Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.memory = torch.nn.LSTM(1, units, batch_first=True)
        self.hidden = torch.nn.Linear(units + features, units)
        self.output = torch.nn.Linear(units, 1)

    def forward(self, values: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        state = self.memory(values[:, :, None])[0][:, -1]
        return self.output(torch.tanh(self.hidden(torch.cat([state, features], 1))))[:, 0]

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def answer(self, values: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        parts = zip(values.split(_ROWS_AT_ONCE), features.split(_ROWS_AT_ONCE), strict=True)
        return torch.cat([self(*part) for part in parts])


class Lstm(Model, frozen=True):
    """Finds how many `epochs` help on the last fifth of its training rows, then learns from all."""

    uses_features = True

    window: Annotated[int, Meta(ge=1, le=1000)] = 14
    units: Annotated[int, Meta(ge=1, le=1024)] = 32
    epochs: Annotated[int, Meta(ge=1, le=10_000)] = 60
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.002
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return Needs(recent_values=self.window)

    def fit(self, rows: Rows) -> Fitted:
        label = rows.column("label")
        level, size = label.mean(), max(label.std(), 1e-9)
        fitted = learn_columns(rows) | {"scale": np.array([level, size])}
        arrays = (*self._inputs(fitted, rows), (label - level) / size)
        tensors = [torch.tensor(array, dtype=torch.float32) for array in arrays]
        _, errors = self._learn(tensors, int(len(label) * (1 - _HELD_OUT)), self.epochs)
        epochs = int(np.argmin(errors)) + 1
        network, _ = self._learn(tensors, len(label), epochs)
        weights = {_WEIGHT + name: part.numpy() for name, part in network.state_dict().items()}
        return fitted | weights | {"epochs": np.array(epochs)}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        # In double precision, so that a row's forecast does not depend on the rows beside it.
        network = _Network(len(state["columns"]), self.units).double()
        network.load_state_dict({k: torch.tensor(state[_WEIGHT + k]) for k in network.state_dict()})
        level, size = np.asarray(state["scale"])
        relative = network.answer(*map(torch.tensor, self._inputs(state, rows))).numpy()
        return {"forecast": level + size * relative}

    def facts(self, fitted: Fitted) -> dict[str, float]:
        return {"epochs": np.asarray(fitted["epochs"]).item()}

    def _inputs(self, fitted: Fitted, rows: Rows) -> tuple[Floats, Floats]:
        level, size = np.asarray(fitted["scale"])
        oldest_first = rows.recent[rows.table["issue"].to_numpy(), : self.window][:, ::-1]
        return np.nan_to_num((oldest_first - level) / size), standardised(fitted, rows)

    def _learn(
        self, tensors: list[torch.Tensor], count: int, epochs: int
    ) -> tuple[_Network, list[float]]:
        """Learns from the first `count` rows, and gives each epoch's error on the others."""
        values, features, target = tensors
        # A generator of its own, as other fits run beside this one.
        random = torch.Generator().manual_seed(self.seed)
        network, errors = _Network(features.shape[1], self.units), []
        for weights in network.parameters():
            bound = weights.shape[-1] ** -0.5 if weights.dim() > 1 else 0.0
            torch.nn.init.uniform_(weights, -bound, bound, generator=random)
        optimiser = torch.optim.Adam(network.parameters(), self.rate)
        for epoch in range(epochs):
            for batch in torch.randperm(count, generator=random).split(max(32, count // _BATCHES)):
                optimiser.zero_grad()
                (network(values[batch], features[batch]) - target[batch]).square().mean().backward()
                optimiser.step()
            if count < len(target):
                misses = network.answer(values[count:], features[count:]) - target[count:]
                errors.append(float(misses.square().mean()))
                if epoch - np.argmin(errors) >= _PATIENCE:
                    break
        return network, errors

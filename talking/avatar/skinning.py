"""Linear blend skinning: each Gaussian's offset is a weighted sum of a few rows in a table of joints."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Skin:
    def __init__(self, rows: Tensor, weights: Tensor) -> None:
        """Both are [gaussians, k]."""
        self.rows, self.weights = rows, weights
        self._reverse: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, table: Tensor) -> Tensor:
        """[rows, columns] to [gaussians, columns]."""
        return _Blend.apply(table.contiguous(), self)

    def transposed(self, values: Tensor, row_count: int) -> Tensor:
        """[gaussians, columns] to [rows, columns]."""
        if self._reverse is None:
            used = self.weights.flatten().nonzero()[:, 0]
            rows, order = self.rows.flatten()[used].sort(stable=True)
            starts = torch.searchsorted(rows, torch.arange(row_count).to(rows))
            self._reverse = used[order] // self.rows.shape[1], starts, self.weights.flatten()[used[order]]
        gaussians, starts, weights = self._reverse
        return embedding_bag(gaussians, values.contiguous(), starts, mode="sum", per_sample_weights=weights)


class _Blend(torch.autograd.Function):
    """embedding_bag, whose own backward would sort the indices again at every step."""

    @staticmethod
    def forward(context: Any, table: Tensor, skin: Skin) -> Tensor:
        context.skin, context.row_count = skin, len(table)
        return embedding_bag(skin.rows, table.detach(), mode="sum", per_sample_weights=skin.weights)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.skin.transposed(gradients[0], context.row_count), None

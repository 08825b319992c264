"""Multi-head attention, and its folded form for a short context that is the same at every step."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from diffusers.models.attention_dispatch import dispatch_attention_fn
from torch import Tensor, nn


class Folded(NamedTuple):
    """A context with the query projection multiplied into its keys, and the output projection into its values."""

    keys: Tensor  # (..., heads, tokens, width)
    values: Tensor  # (..., heads, tokens, width)

    def attend(self, queries: Tensor, gate: Tensor | None = None) -> Tensor:
        """Attend from `queries` (..., positions, width). `gate` (..., positions, heads) scales each head's result."""
        scores = queries @ self.keys.flatten(-3, -2).mT
        weights = scores.unflatten(-1, self.keys.shape[-3:-1]).softmax(-1)
        if gate is not None:
            weights = weights * gate[..., None]
        return weights.flatten(-2) @ self.values.flatten(-3, -2)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, context_width: int | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.kernel: Callable[[Tensor, Tensor, Tensor], Tensor] = dispatch_attention_fn  # SDPA or xformers
        self.to_q = nn.Linear(width, width, bias=False)
        self.to_k = nn.Linear(context_width or width, width, bias=False)
        self.to_v = nn.Linear(context_width or width, width, bias=False)
        self.to_out = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Self-attention over (batch, tokens, width)."""
        return self.attend(tokens, self.to_k(tokens), self.to_v(tokens))

    def attend(self, tokens: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend from `tokens` (batch, tokens, width) to projected `keys` and `values` (batch, others, width)."""
        queries, keys, values = (x.unflatten(-1, (self.heads, -1)) for x in (self.to_q(tokens), keys, values))
        return self.to_out(self.kernel(queries, keys, values).flatten(-2))

    def fold(self, context: Tensor) -> Folded:
        """Prepare cross-attention to `context` (..., tokens, context width)."""
        keys, values = (project(context).unflatten(-1, (self.heads, -1)) for project in (self.to_k, self.to_v))
        to_query = self.to_q.weight.unflatten(0, (self.heads, -1))
        to_output = self.to_out.weight.unflatten(1, (self.heads, -1))
        keys = torch.einsum("...thd,hdw->...htw", keys * keys.shape[-1] ** -0.5, to_query)
        # Each head's weights sum to one, so each can carry its share of the bias.
        values = torch.einsum("...thd,whd->...htw", values, to_output) + self.to_out.bias / self.heads
        return Folded(keys.contiguous(), values.contiguous())

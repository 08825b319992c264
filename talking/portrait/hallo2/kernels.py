"""Two Triton kernels for compiled blocks on NVIDIA cards. The tests compare each with its plain twin."""

import torch
import triton
import triton.language as tl
from diffusers.models.activations import GEGLU
from diffusers.models.attention import FeedForward
from torch import Tensor, nn
from torch.library import triton_op, wrap_triton

from talking.portrait.hallo2.blocks import TemporalAttention
from talking.portrait.hallo2.config import TIME_POSITIONS

_ROWS, _COLUMNS, _DEPTH = 128, 64, 32  # of one tile of the gated product
_WIDEST_GATED = 640  # beyond this, arithmetic and not memory sets the time, and cuBLAS is faster


@triton.jit
def _attend_short(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    output: tl.tensor,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE_TIME: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    sequence, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    time, channel = tl.arange(0, TILE_TIME), tl.arange(0, TILE_WIDTH)[None, :]
    at_query = ((sequence * QUERIES + time[:, None]) * HEADS + head) * WIDTH + channel
    at_key = ((sequence * KEYS + time[:, None]) * HEADS + head) * WIDTH + channel
    is_query, is_key = (time[:, None] < QUERIES) & (channel < WIDTH), (time[:, None] < KEYS) & (channel < WIDTH)
    query, key = tl.load(queries + at_query, is_query, 0.0), tl.load(keys + at_key, is_key, 0.0)
    value = tl.load(values + at_key, is_key, 0.0)
    scores = tl.where(time[None, :] < KEYS, tl.dot(query, tl.trans(key)) * WIDTH**-0.5, float("-inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    weights = weights / tl.sum(weights, 1)[:, None]
    tl.store(output + at_query, tl.dot(weights.to(value.dtype), value).to(value.dtype), is_query)


@triton_op("talking::short_attention", mutates_args=())
def _short_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    queries, keys, values = queries.contiguous(), keys.contiguous(), values.contiguous()
    output = torch.empty_like(queries)
    batch, length, heads, width = queries.shape
    tile = TIME_POSITIONS, max(16, triton.next_power_of_2(width))
    launch = wrap_triton(_attend_short)[(batch * heads,)]
    launch(queries, keys, values, output, length, keys.shape[1], heads, width, *tile, num_warps=2)
    return output


def short_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attention on (batch, at most 32 tokens, heads, width), where SDPA's large tiles are nearly all padding."""
    return torch.ops.talking.short_attention(queries, keys, values)


@triton.jit
def _multiply_gated(
    tokens: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    COUNT: tl.constexpr,
    WIDTH: tl.constexpr,
    INNER: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    row, first = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(0) * COLUMNS
    pair, depth = tl.arange(0, 2 * COLUMNS)[None, :], tl.arange(0, DEPTH)
    unit = first + pair // 2 + pair % 2 * INNER  # each value beside its gate
    total = tl.zeros((ROWS, 2 * COLUMNS), tl.float32)
    for start in range(0, WIDTH, DEPTH):
        left = tl.load(tokens + row * WIDTH + start + depth[None, :], row < COUNT, 0.0)
        total = tl.dot(left, tl.load(weight + unit * WIDTH + start + depth[:, None]), total)
    value, gate = tl.split(tl.reshape(total + tl.load(bias + unit), (ROWS, COLUMNS, 2)))
    gated = value * gate * 0.5 * (1 + tl.erf(gate * 0.7071067811865476))
    at = output + row * INNER + first + tl.arange(0, COLUMNS)[None, :]
    tl.store(at, gated.to(output.dtype.element_ty), row < COUNT)


@triton_op("talking::gated_projection", mutates_args=())
def _gated_projection(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    width, inner = weight.shape[1], weight.shape[0] // 2
    output, count = tokens.new_empty(*tokens.shape[:-1], inner), tokens.numel() // width
    launch = wrap_triton(_multiply_gated)[(inner // _COLUMNS, triton.cdiv(count, _ROWS))]
    tile = _ROWS, _COLUMNS, _DEPTH
    launch(tokens.contiguous(), weight, bias, output, count, width, inner, *tile, num_warps=4, num_stages=4)
    return output


class FusedGEGLU(nn.Module):
    """GEGLU that never writes the product of twice its width to memory."""

    def __init__(self, twin: GEGLU) -> None:
        super().__init__()
        self.proj = twin.proj

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.ops.talking.gated_projection(tokens, self.proj.weight, self.proj.bias)


def use_kernels(block: nn.Module) -> None:
    """For inference in float16 only."""
    for module in list(block.modules()):
        if isinstance(module, TemporalAttention):
            module.kernel = short_attention
        elif isinstance(module, FeedForward) and isinstance(twin := module.net[0], GEGLU):
            width = twin.proj.in_features
            if width <= _WIDEST_GATED and width % _DEPTH == 0:
                module.net[0] = FusedGEGLU(twin)

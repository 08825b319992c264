"""Skinning, and then a blend of the body's and the head's rigid transforms."""

import numpy as np
import torch
from torch import Tensor

from talking.avatar.networks import COLUMNS
from talking.avatar.skinning import Skin
from talking.splat.lanes import full, load, store
from talking.splat.projection import kernel

_PARTS = 3, 4, 3, 3, 1  # position, rotation, scale, colour, opacity


def pose(attributes: Tensor, skin: Skin, head_weights: Tensor, tables: Tensor, matrices: Tensor) -> list[Tensor]:
    """The five parts of `attributes` [gaussians, 16] in each frame: [n, gaussians, part].

    `tables` is [n, rows, 16]; `matrices` [n, 2, 16, 16] are the body's and the head's, with the shift in the last row.
    """
    if attributes.is_cpu and torch.is_inference_mode_enabled():
        parts = [attributes.new_empty(len(tables), len(attributes), width) for width in _PARTS]
        inputs = attributes, skin.rows, skin.weights, head_weights, tables, matrices
        _pose_in_one_pass(*(tensor.contiguous().numpy() for tensor in (*inputs, *parts)))
        return parts
    moved = skin(tables.transpose(0, 1).flatten(1)).unflatten(1, (-1, COLUMNS)).transpose(0, 1) + attributes
    moved[..., -1] = 1  # the padding carries the shift, as in homogeneous coordinates
    body, head = (moved @ matrix for matrix in matrices.unbind(1))
    return [
        part.contiguous() for part in body.lerp_(head, head_weights).split([*_PARTS, COLUMNS - sum(_PARTS)], -1)[:-1]
    ]


@kernel
def _pose_in_one_pass(
    attributes: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    head_weights: np.ndarray,
    tables: np.ndarray,
    matrices: np.ndarray,
    means: np.ndarray,
    rotations: np.ndarray,
    scales: np.ndarray,
    colours: np.ndarray,
    opacities: np.ndarray,
) -> None:
    """The same without gradients. A Gaussian is one vector, and never leaves the processor between the steps."""
    chunk = np.empty((64, COLUMNS), np.float32)  # a lane that was only just stored is slow to read
    for frame in range(len(tables)):
        table, body, head = tables[frame], matrices[frame, 0], matrices[frame, 1]
        for first in range(0, len(attributes), len(chunk)):
            count = min(len(chunk), len(attributes) - first)
            for at in range(count):
                moved = load(attributes, first + at)
                for k in range(rows.shape[1]):
                    moved += load(table, rows[first + at, k]) * weights[first + at, k]
                store(chunk, at, moved)
            for at in range(count):
                by_body, by_head = load(body, COLUMNS - 1), load(head, COLUMNS - 1)
                for column in range(COLUMNS - 2):
                    value = full(chunk[at, column])
                    by_body, by_head = by_body + load(body, column) * value, by_head + load(head, column) * value
                store(chunk, at, by_body + (by_head - by_body) * head_weights[first + at, 0])
            for at in range(count):
                for k in range(3):
                    means[frame, first + at, k] = chunk[at, k]
                    scales[frame, first + at, k] = chunk[at, 7 + k]
                    colours[frame, first + at, k] = chunk[at, 10 + k]
                for k in range(4):
                    rotations[frame, first + at, k] = chunk[at, 3 + k]
                opacities[frame, first + at, 0] = chunk[at, 13]

"""Guided texture synthesis: repaint a picture with small patches of a style picture, coarse to fine."""

import cv2
import numpy as np

from talking.splat.projection import f32, inline, kernel

_RADIUS = 2
_CHANNELS = 7  # colour, then four guides


@inline
def _distance(target: np.ndarray, y: int, x: int, source: np.ndarray, v: int, u: int, limit: float) -> np.float32:
    total = f32(0)
    for row in range(-_RADIUS, _RADIUS + 1):
        a, b = target[y + row, (x - _RADIUS) * _CHANNELS :], source[v + row, (u - _RADIUS) * _CHANNELS :]
        line = np.int32(0)
        for i in range((2 * _RADIUS + 1) * _CHANNELS):
            difference = np.int32(np.int32(a[i]) - np.int32(b[i]))
            line = np.int32(line + difference * difference)
        total += f32(line)
        if total > limit:
            break
    return total


@kernel
def _search(
    target: np.ndarray, source: np.ndarray, wanted: np.ndarray, matches: np.ndarray, cost: np.ndarray, turn: int
) -> None:
    """One sweep of PatchMatch. Pictures are [h, w * 7]; `cost` [h, w] is added for taking each source patch."""
    height, width = wanted.shape
    rows, columns = cost.shape
    step, state = 1 if turn % 2 else -1, np.uint32(12345 + 977 * turn)
    for row in range(_RADIUS, height - _RADIUS):
        y = row if step > 0 else height - 1 - row
        for column in range(_RADIUS, width - _RADIUS):
            x = column if step > 0 else width - 1 - column
            if not wanted[y, x]:
                continue
            best_v, best_u, best, span = matches[y, x, 0], matches[y, x, 1], f32(1e30), max(rows, columns)
            for attempt in range(9):
                if attempt == 0:
                    v, u = best_v, best_u
                elif attempt == 1:
                    v, u = matches[y - step, x, 0] + step, matches[y - step, x, 1]
                elif attempt == 2:
                    v, u = matches[y, x - step, 0], matches[y, x - step, 1] + step
                else:
                    state = np.uint32(state * 1664525 + 1013904223)
                    v = best_v + (((state >> 8) & 4095) * (2 * span + 1) >> 12) - span
                    u = best_u + ((state >> 20) * (2 * span + 1) >> 12) - span
                    span = max(1, span // 3)
                v, u = min(max(v, _RADIUS), rows - 1 - _RADIUS), min(max(u, _RADIUS), columns - 1 - _RADIUS)
                if attempt and v == best_v and u == best_u:
                    continue
                distance = cost[v, u] + _distance(target, y, x, source, v, u, best - cost[v, u])
                if distance < best:
                    best_v, best_u, best = v, u, distance
            matches[y, x, 0], matches[y, x, 1] = best_v, best_u


def _vote(colours: np.ndarray, matches: np.ndarray, radius: int) -> np.ndarray:
    """Each pixel as the mean of the patches that cover it."""
    total = np.zeros((*matches.shape[:2], 3), np.float32)
    places = matches[..., ::-1].astype(np.float32)
    for dy, dx in np.ndindex(2 * radius + 1, 2 * radius + 1):
        shift = (dy - radius, dx - radius)
        shifted = np.roll(places, shift, (0, 1)) + np.array(shift[::-1], np.float32)
        total += cv2.remap(colours, shifted, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return total / (2 * radius + 1) ** 2


def synthesise(
    colours: np.ndarray, guides: np.ndarray, target_guides: np.ndarray, wanted: np.ndarray, levels: int = 4
) -> np.ndarray:
    """A picture [H, W, 3] made of patches of `colours` [h, w, 3], whose `guides` [h, w, 4] match `target_guides`.

    Only `wanted` [H, W] is painted. Values are float32 from 0 to 1, and a guide's scale is its weight.
    """
    random, matches = np.random.default_rng(0), None
    for level in reversed(range(levels)):
        source, source_guides, goal, share = (
            cv2.resize(image, (image.shape[1] >> level, image.shape[0] >> level), interpolation=cv2.INTER_AREA)
            for image in (colours, guides, target_guides, wanted.astype(np.float32))
        )
        mask, size = cv2.dilate(share, np.ones((5, 5))) > 0, np.array(source.shape[:2])
        if matches is None:
            matches = random.integers(size, size=(*mask.shape, 2)).astype(np.int32)
        else:
            grid = np.moveaxis(np.indices(mask.shape), 0, -1)
            coarse = np.minimum(grid // 2, np.array(matches.shape[:2]) - 1)
            matches = np.minimum(2 * matches[coarse[..., 0], coarse[..., 1]] + grid % 2, size - 1).astype(np.int32)
        for turn in range(4 + 2 * level):
            # The very first sweep has no painting to agree with yet.
            weight = 0.0 if level == levels - 1 and turn < 2 else 0.6
            painted = _vote(source, matches, 1)
            # Without a price on reuse, the picture's few smoothest patches would win everywhere.
            uses = np.bincount((matches[mask] @ [size[1], 1]), minlength=size.prod()).reshape(size).astype(np.float32)
            cost = cv2.blur(uses, (5, 5)) * np.float32(250 * size.prod() / mask.sum())
            pictures = (np.dstack(pair) for pair in ((weight * painted, goal), (weight * source, source_guides)))
            target, pool = ((255 * picture).astype(np.int16).reshape(len(picture), -1) for picture in pictures)
            _search(target, pool, mask, matches, cost, turn)
    assert matches is not None
    return _vote(source, matches, 1)

"""CPU kernels that blend splats front to back, 4x4 pixels at a time.

The picture is cut into bands that fit the processor's cache, and that threads can take apart.
"""

import math
from typing import Any

import numpy as np

from talking.splat.lanes import ROUNDER, WIDTH, full, load, store, times_two_to, total, where_less
from talking.splat.projection import (
    BLUE,
    DEPTH,
    GREEN,
    OPACITY,
    REACH_X,
    REACH_Y,
    RED,
    A,
    B,
    C,
    X,
    Y,
    f32,
    inline,
    kernel,
)
from talking.splat.scene import MAX_ALPHA, MIN_ALPHA

BAND = 32  # rows
_BLOCK = np.array([np.arange(WIDTH) % 4 + 0.5, np.arange(WIDTH) // 4 + 0.5], np.float32)  # pixel centres: x, then y
_TO_BASE_TWO = f32(-0.5 / math.log(2))
_DARK = 1e-4  # light below which a pixel is finished; this also keeps it clear of slow subnormal numbers


@inline
def _span(centre: Any, reach: Any, low: int, high: int) -> tuple[int, int]:
    """The first pixel within `reach`, and one past the last, between `low` and `high`."""
    return int(min(max(centre - reach + f32(0.5), f32(low)), f32(high))), int(
        max(min(centre + reach + f32(0.5), f32(high)), f32(low))
    )


@kernel
def arrange(splats: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Each band's splat numbers, nearest first and end to end, and where each band starts: [entries], [bands + 1]."""
    starts = np.zeros((height + BAND - 1) // BAND + 1, np.int64)
    keys, bands = np.empty(len(splats), np.int64), np.empty((len(splats), 2), np.int16)
    depth_bits, count = splats.view(np.int32), 0  # positive floats sort like their bits
    for i in range(len(splats)):
        left, right = _span(splats[i, X], splats[i, REACH_X], 0, width)
        top, bottom = _span(splats[i, Y], splats[i, REACH_Y], 0, height)
        if left < right and top < bottom and math.isfinite(splats[i, X] + splats[i, Y]):
            keys[count] = (np.int64(depth_bits[i, DEPTH]) << 32) | i
            count += 1
            bands[i, 0], bands[i, 1] = top // BAND, (bottom - 1) // BAND + 1
            for band in range(bands[i, 0], bands[i, 1]):
                starts[band + 1] += 1
    keys, spare = keys[:count], np.empty(count, np.int64)
    for shift in (32, 43, 54):  # a radix sort
        places = np.zeros(2049, np.int64)
        for key in keys:
            places[((key >> shift) & 2047) + 1] += 1
        places = np.cumsum(places)
        for key in keys:
            spare[places[(key >> shift) & 2047]] = key
            places[(key >> shift) & 2047] += 1
        keys, spare = spare, keys
    starts = np.cumsum(starts)
    entries, ends = np.empty(starts[-1], np.int32), starts.copy()
    for key in keys:
        i = int(key & 0xFFFFFFFF)
        for band in range(bands[i, 0], bands[i, 1]):
            entries[ends[band]] = i
            ends[band] += 1
    return entries, starts


@inline
def _canvas(columns: int, planes: int) -> np.ndarray:
    """Zeros [block rows, block columns, planes, 16] that start on a cache line."""
    size = BAND // 4 * columns * planes * WIDTH
    memory = np.zeros(size + WIDTH, np.float32)
    first = (64 - np.int64(memory.ctypes.data) % 64) // 4
    return memory[first : first + size].reshape(BAND // 4, columns, planes, WIDTH)


@inline
def _blocks(splats: np.ndarray, i: int, top: int, width: int, height: int) -> tuple[int, int, int, int]:
    left, right = _span(splats[i, X], splats[i, REACH_X], 0, width)
    upper, lower = _span(splats[i, Y], splats[i, REACH_Y], top, min(top + BAND, height))
    return left >> 2, (right + 3) >> 2, (upper - top) >> 2, (lower - top + 3) >> 2


@inline
def _alpha(dx: Any, dy: Any, a: Any, b: Any, c: Any, opacity: Any, light: Any) -> Any:
    power = dx * (dx * (a * _TO_BASE_TWO) + dy * (f32(2) * b * _TO_BASE_TWO)) + dy * dy * (c * _TO_BASE_TWO)
    power = where_less(power, -20, -20, power)
    whole = power + ROUNDER
    rest = power - (whole - ROUNDER)
    alpha = opacity * times_two_to(0.99992807 + rest * (0.69326099 + rest * (0.24261112 + rest * 0.05517166)), whole)
    return where_less(light, _DARK, 0, where_less(alpha, MIN_ALPHA, 0, where_less(alpha, MAX_ALPHA, alpha, MAX_ALPHA)))


@kernel
def blend(
    splats: np.ndarray, entries: np.ndarray, starts: np.ndarray, image: np.ndarray, first: int, stride: int
) -> None:
    """Fill every `stride`th band of `image` [h, w, 4] with premultiplied colour and alpha."""
    height, width = image.shape[:2]
    columns = (width + 3) // 4
    canvas = _canvas(columns, 4)  # red, green, blue, light left
    for band in range(first, len(starts) - 1, stride):
        top = band * BAND
        for at in range(canvas.size // WIDTH):
            store(canvas, at, full(at % 4 == 3))
        for i in entries[starts[band] : starts[band + 1]]:
            left, right, upper, lower = _blocks(splats, i, top, width, height)
            a, b, c, opacity = splats[i, A], splats[i, B], splats[i, C], splats[i, OPACITY]
            red, green, blue = splats[i, RED], splats[i, GREEN], splats[i, BLUE]
            start_x = load(_BLOCK, 0) + (f32(4 * left) - splats[i, X])
            dy = load(_BLOCK, 1) + (f32(top + 4 * upper) - splats[i, Y])
            for row in range(upper, lower):
                dx = start_x
                for at in range(4 * (row * columns + left), 4 * (row * columns + right), 4):
                    light = load(canvas, at + 3)
                    weight = _alpha(dx, dy, a, b, c, opacity, light) * light
                    store(canvas, at, load(canvas, at) + weight * red)
                    store(canvas, at + 1, load(canvas, at + 1) + weight * green)
                    store(canvas, at + 2, load(canvas, at + 2) + weight * blue)
                    store(canvas, at + 3, light - weight)
                    dx += 4
                dy += 4
        for y in range(min(BAND, height - top)):
            line, blocks, lane = image[top + y], canvas[y >> 2], 4 * (y & 3)
            for x in range(width):
                for plane in range(3):
                    line[x, plane] = blocks[x >> 2, plane, lane + (x & 3)]
                line[x, 3] = f32(1) - blocks[x >> 2, 3, lane + (x & 3)]


@kernel
def blend_backward(
    splats: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    image: np.ndarray,
    by_image: np.ndarray,  # [h, w, 4] the gradient by the image
    by_entry: np.ndarray,  # [entries, 9] to be filled
    first: int,
    stride: int,
) -> None:
    """Runs front to back too: what lies behind a splat is the finished pixel less what has been blended so far."""
    height, width = image.shape[:2]
    columns = (width + 3) // 4
    canvas = _canvas(columns, 6)  # the gradient by red, green, blue and alpha; light left; gradient . what is behind
    for band in range(first, len(starts) - 1, stride):
        top = band * BAND
        for at in range(canvas.size // WIDTH):
            store(canvas, at, full(at % 6 == 4))
        for y in range(min(BAND, height - top)):
            line, by_line, blocks, lane = image[top + y], by_image[top + y], canvas[y >> 2], 4 * (y & 3)
            for x in range(width):
                product = f32(0)
                for plane in range(4):
                    blocks[x >> 2, plane, lane + (x & 3)] = by_line[x, plane]
                    product += by_line[x, plane] * line[x, plane]
                blocks[x >> 2, 5, lane + (x & 3)] = product
        for entry in range(starts[band], starts[band + 1]):
            i = entries[entry]
            left, right, upper, lower = _blocks(splats, i, top, width, height)
            a, b, c, opacity = splats[i, A], splats[i, B], splats[i, C], splats[i, OPACITY]
            red, green, blue = splats[i, RED], splats[i, GREEN], splats[i, BLUE]
            start_x = load(_BLOCK, 0) + (f32(4 * left) - splats[i, X])
            dy = load(_BLOCK, 1) + (f32(top + 4 * upper) - splats[i, Y])
            d_red = d_green = d_blue = m = mx = my = mxx = mxy = myy = full(0)  # m: moments of d(loss)/d(log alpha)
            for row in range(upper, lower):
                dx = start_x
                for at in range(6 * (row * columns + left), 6 * (row * columns + right), 6):
                    by_red, by_green, by_blue = load(canvas, at), load(canvas, at + 1), load(canvas, at + 2)
                    light = load(canvas, at + 4)
                    alpha = _alpha(dx, dy, a, b, c, opacity, light)
                    weight = alpha * light
                    own = weight * (by_red * red + by_green * green + by_blue * blue + load(canvas, at + 3))
                    behind = load(canvas, at + 5) - own
                    store(canvas, at + 4, light - weight)
                    store(canvas, at + 5, behind)
                    pull = where_less(alpha, MAX_ALPHA, own - behind * alpha / (1 - alpha), 0)
                    d_red, d_green, d_blue = (
                        d_red + weight * by_red,
                        d_green + weight * by_green,
                        d_blue + weight * by_blue,
                    )
                    pull_x, pull_y = pull * dx, pull * dy
                    m, mx, my = m + pull, mx + pull_x, my + pull_y
                    mxx, mxy, myy = mxx + pull_x * dx, mxy + pull_x * dy, myy + pull_y * dy
                    dx += 4
                dy += 4
            by_entry[entry, X], by_entry[entry, Y] = total(a * mx + b * my), total(b * mx + c * my)
            by_entry[entry, A], by_entry[entry, C] = f32(-0.5) * total(mxx), f32(-0.5) * total(myy)
            by_entry[entry, B], by_entry[entry, OPACITY] = -total(mxy), total(m) / opacity
            by_entry[entry, RED], by_entry[entry, GREEN] = total(d_red), total(d_green)
            by_entry[entry, BLUE] = total(d_blue)


@kernel
def gather(entries: np.ndarray, by_entry: np.ndarray, count: int) -> np.ndarray:
    """The gradient by each splat [count, 9], summed over its bands."""
    by_splat = np.zeros((count, 9), np.float32)
    for entry in range(len(entries)):
        for column in range(9):
            by_splat[entries[entry], column] += by_entry[entry, column]
    return by_splat


@kernel
def flatten(images: np.ndarray, background: np.ndarray) -> np.ndarray:
    """`images` [n, 4 * pixels] over uint8 `background` [3 * pixels], as uint8 [n, 3 * pixels]."""
    result = np.empty((len(images), len(background)), np.uint8)
    for frame in range(len(images)):
        source, target = images[frame], result[frame]
        for pixel in range(len(target) // 3):
            clear = f32(1) - source[4 * pixel + 3]
            for channel in range(3):
                value = f32(255) * source[4 * pixel + channel] + clear * f32(background[3 * pixel + channel]) + f32(0.5)
                target[3 * pixel + channel] = np.int32(min(value, f32(255)))
    return result

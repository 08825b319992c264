"""CPU kernels from Gaussians in space to splats in the picture, and back for gradients."""

import math
from typing import Any

import numba
import numpy as np

from talking.splat.scene import MIN_ALPHA, NEAR, SH_TERMS

kernel: Any = numba.njit(cache=True, nogil=True, fastmath={"contract", "arcp", "nsz"}, error_model="numpy")
inline: Any = numba.njit(inline="always", error_model="numpy")

# A splat's columns. Its alpha is OPACITY * exp(-(A dx^2 + 2 B dx dy + C dy^2) / 2). The first nine have gradients.
X, Y, A, B, C, OPACITY, RED, GREEN, BLUE, REACH_X, REACH_Y, DEPTH = range(12)

f32 = np.float32
Vector = tuple[Any, Any, Any]
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)


@inline
def _dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _row(matrix: np.ndarray, i: int) -> Vector:
    return matrix[i, 0], matrix[i, 1], matrix[i, 2]


@inline
def _mix(p: Any, a: Vector, q: Any, b: Vector) -> Vector:
    return p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]


@inline
def _times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def _axes(w: Any, x: Any, y: Any, z: Any) -> tuple[Vector, Vector, Vector]:
    """The columns of a quaternion's rotation."""
    k = TWO / (w * w + x * x + y * y + z * z)
    return (
        (ONE - k * (y * y + z * z), k * (x * y + w * z), k * (x * z - w * y)),
        (k * (x * y - w * z), ONE - k * (x * x + z * z), k * (y * z + w * x)),
        (k * (x * z + w * y), k * (y * z - w * x), ONE - k * (x * x + y * y)),
    )


@inline
def _along(axes: tuple[Vector, Vector, Vector], a: Vector) -> Vector:
    return _dot(axes[0], a), _dot(axes[1], a), _dot(axes[2], a)


@inline
def _perspective(view: np.ndarray, focal: Any, mean: Vector) -> tuple[Any, Any, Any, Vector, Vector]:
    """x / z, y / z, z, and the derivatives of the picture's x and y by the world position."""
    depth = _dot(_row(view, 2), mean) + view[2, 3]
    u, v = (_dot(_row(view, 0), mean) + view[0, 3]) / depth, (_dot(_row(view, 1), mean) + view[1, 3]) / depth
    zoom = focal / depth
    return (
        u,
        v,
        depth,
        _mix(zoom, _row(view, 0), -zoom * u, _row(view, 2)),
        _mix(zoom, _row(view, 1), -zoom * v, _row(view, 2)),
    )


@inline
def _direction(means: np.ndarray, i: int, eye: np.ndarray) -> tuple[Vector, Any]:
    away = (means[i, 0] - eye[0], means[i, 1] - eye[1], means[i, 2] - eye[2])
    distance = f32(math.sqrt(_dot(away, away)))
    return _mix(ONE / distance, away, ZERO, away), distance


@inline
def _power(base: Any, exponent: Any) -> Any:
    return ONE if exponent < 1 else base if exponent < 2 else base * base if exponent < 3 else base * base * base


@inline
def _term(t: int, d: Vector) -> tuple[int, Any, Vector]:
    """A term's coefficient index, its value in the direction `d`, and its gradient."""
    k, i, j, m = SH_TERMS[t, 1], SH_TERMS[t, 2], SH_TERMS[t, 3], SH_TERMS[t, 4]
    x, y, z = _power(d[0], i), _power(d[1], j), _power(d[2], m)
    slope = (
        k * i * _power(d[0], i - 1) * y * z,
        k * j * x * _power(d[1], j - 1) * z,
        k * m * x * y * _power(d[2], m - 1),
    )
    return int(SH_TERMS[t, 0]), k * x * y * z, slope


@kernel
def project(gaussians: tuple[np.ndarray, ...], view: np.ndarray, eye: np.ndarray, lens: np.ndarray) -> np.ndarray:
    """Splats [n, 12]; an invisible one is all zero. `lens` is focal length, centre x and y, and blur."""
    means, rotations, scales, opacities, harmonics = gaussians
    splats = np.zeros((len(means), 12), np.float32)
    terms = np.count_nonzero(SH_TERMS[:, 0] < harmonics.shape[1])
    for i in range(len(means)):
        u, v, depth, across, down = _perspective(view, lens[0], _row(means, i))
        if not (depth > NEAR and opacities[i] > MIN_ALPHA):
            continue
        axes = _axes(rotations[i, 0], rotations[i, 1], rotations[i, 2], rotations[i, 3])
        p, q = _times(_along(axes, across), _row(scales, i)), _times(_along(axes, down), _row(scales, i))
        xx, xy, yy = _dot(p, p) + lens[3], _dot(p, q), _dot(q, q) + lens[3]
        determinant = xx * yy - xy * xy
        if not determinant > 0:
            continue
        reach = TWO * f32(math.log(opacities[i] * f32(1 / MIN_ALPHA)))
        splats[i, X], splats[i, Y], splats[i, DEPTH] = lens[0] * u + lens[1], lens[0] * v + lens[2], depth
        splats[i, A], splats[i, B], splats[i, C] = yy / determinant, -xy / determinant, xx / determinant
        splats[i, REACH_X], splats[i, REACH_Y] = math.sqrt(reach * xx), math.sqrt(reach * yy)
        splats[i, OPACITY] = opacities[i]
        colour = _mix(
            SH_TERMS[0, 1], (harmonics[i, 0, 0], harmonics[i, 0, 1], harmonics[i, 0, 2]), HALF, (ONE, ONE, ONE)
        )
        for t in range(1, terms):
            k, value, _ = _term(t, _direction(means, i, eye)[0])
            colour = _mix(ONE, colour, value, (harmonics[i, k, 0], harmonics[i, k, 1], harmonics[i, k, 2]))
        for channel in range(3):
            splats[i, RED + channel] = max(colour[channel], ZERO)
    return splats


@kernel
def project_backward(
    gaussians: tuple[np.ndarray, ...],
    view: np.ndarray,
    eye: np.ndarray,
    lens: np.ndarray,
    splats: np.ndarray,
    by_splat: np.ndarray,  # [n, 9] the gradient by each splat
    by_gaussian: tuple[np.ndarray, ...],  # zeros shaped like `gaussians`, to be filled
) -> None:
    means, rotations, scales, _, harmonics = gaussians
    by_mean, by_rotation, by_scale, by_opacity, by_harmonic = by_gaussian
    terms = np.count_nonzero(SH_TERMS[:, 0] < harmonics.shape[1])
    for i in range(len(means)):
        if splats[i, OPACITY] == 0:
            continue
        _, _, depth, across, down = _perspective(view, lens[0], _row(means, i))
        w, x, y, z = rotations[i, 0], rotations[i, 1], rotations[i, 2], rotations[i, 3]
        axes, scale = _axes(w, x, y, z), _row(scales, i)
        p0, q0 = _along(axes, across), _along(axes, down)
        p, q = _times(p0, scale), _times(q0, scale)

        # Through the inverse of the 2x2 covariance, to its factors p and q.
        a, b, c = splats[i, A], splats[i, B], splats[i, C]
        da, db, dc = by_splat[i, A], by_splat[i, B], by_splat[i, C]
        dxx, dyy = -(a * a * da + a * b * db + b * b * dc), -(b * b * da + b * c * db + c * c * dc)
        dxy = -(TWO * a * b * da + (a * c + b * b) * db + TWO * b * c * dc)
        dp, dq = _mix(TWO * dxx, p, dxy, q), _mix(TWO * dyy, q, dxy, p)
        d_scale = _mix(ONE, _times(dp, p0), ONE, _times(dq, q0))
        dp, dq = _times(dp, scale), _times(dq, scale)

        # A small turn about the Gaussian's own axes, as a change of the quaternion.
        tx = dp[1] * p0[2] - dp[2] * p0[1] + dq[1] * q0[2] - dq[2] * q0[1]
        ty = dp[2] * p0[0] - dp[0] * p0[2] + dq[2] * q0[0] - dq[0] * q0[2]
        tz = dp[0] * p0[1] - dp[1] * p0[0] + dq[0] * q0[1] - dq[1] * q0[0]
        k = TWO / (w * w + x * x + y * y + z * z)
        by_rotation[i, 0], by_rotation[i, 1] = k * (-x * tx - y * ty - z * tz), k * (w * tx + y * tz - z * ty)
        by_rotation[i, 2], by_rotation[i, 3] = k * (w * ty + z * tx - x * tz), k * (w * tz + x * ty - y * tx)

        # The mean moves the centre, and also changes the perspective's derivatives.
        forward = _along(axes, _row(view, 2))
        du = by_splat[i, X] - _dot(dp, forward) / depth
        dv = by_splat[i, Y] - _dot(dq, forward) / depth
        d_mean = _mix(ONE, _mix(du, across, dv, down), -(_dot(dp, p0) + _dot(dq, q0)) / depth, _row(view, 2))

        d_colour = (
            by_splat[i, RED] if splats[i, RED] > 0 else ZERO,
            by_splat[i, GREEN] if splats[i, GREEN] > 0 else ZERO,
            by_splat[i, BLUE] if splats[i, BLUE] > 0 else ZERO,
        )
        for t in range(1, terms):
            direction, distance = _direction(means, i, eye)
            index, value, slope = _term(t, direction)
            pull = _dot(d_colour, (harmonics[i, index, 0], harmonics[i, index, 1], harmonics[i, index, 2])) / distance
            d_mean = _mix(ONE, d_mean, pull, _mix(ONE, slope, -_dot(slope, direction), direction))
            for channel in range(3):
                by_harmonic[i, index, channel] += value * d_colour[channel]
        by_opacity[i] = by_splat[i, OPACITY]
        for j in range(3):
            by_mean[i, j], by_scale[i, j], by_harmonic[i, 0, j] = d_mean[j], d_scale[j], SH_TERMS[0, 1] * d_colour[j]

"""The one function that draws Gaussians."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from talking.splat import blending, projection
from talking.splat.scene import NEAR, SH_CONSTANT, Camera, Gaussians

_loading = threading.Lock()


def rasterize(gaussians: Gaussians, camera: Camera) -> Tensor:
    """Premultiplied colour and alpha [height, width, 4] on the Gaussians' device, differentiable in all of them.

    CUDA tensors go to gsplat where it can run. The rest go to our kernel, on as many threads as torch uses.
    """
    if gaussians.means.is_cuda and has_gsplat():
        return _gsplat(gaussians, camera)
    image = _CpuRasterizer.apply(camera, *(part.to("cpu", torch.float32) for part in gaussians))
    return image.to(gaussians.means.device)


def rasterize_each(frames: list[Gaussians], camera: Camera) -> Iterator[Tensor]:
    """Batches [n, height, width, 4]. A GPU draws all in one call, where launching costs more than drawing."""
    if frames[0].means.is_cuda and has_gsplat():
        yield _gsplat(Gaussians(*map(torch.stack, zip(*frames, strict=True))), camera)
    else:
        yield from (rasterize(gaussians, camera)[None] for gaussians in frames)


def spread_back(gaussians: Gaussians, camera: Camera, picture: Tensor) -> Tensor:
    """For each Gaussian, the sum of `picture` [h, w, 3] weighted by its share in each pixel: [n, 3]."""
    with torch.inference_mode(False), torch.enable_grad():
        grey = gaussians.means.new_zeros(len(gaussians.means), 1, 3, requires_grad=True)
        image = rasterize(Gaussians(*(part.detach().clone() for part in gaussians[:4]), grey), camera)  # type: ignore[call-arg]
        return torch.autograd.grad(image[..., :3], grey, picture)[0][:, 0] / SH_CONSTANT


def coverage(gaussians: Gaussians, camera: Camera) -> Tensor:
    """How many pixels' worth of the picture each Gaussian makes: [n]."""
    return spread_back(gaussians, camera, gaussians.means.new_ones(camera.height, camera.width, 3))[:, 0]


def has_gsplat() -> bool:
    """Whether gsplat is installed and has its CUDA kernels, which it compiles on first use."""
    with _loading:
        return _load_gsplat()


@cache
def _load_gsplat() -> bool:
    if find_spec("gsplat") is None:
        return False
    try:
        if import_module("gsplat.cuda._backend")._C is not None:
            return True
        cause = "it needs the CUDA toolkit's nvcc"
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0][:200]
    print(f"gsplat cannot run ({cause}), so Gaussians are drawn more slowly, by our CPU kernel.", file=sys.stderr)
    return False


def to_pixels(image: Tensor, background: Tensor | None) -> np.ndarray:
    """`image` [..., h, w, 4] over uint8 `background` [h, w, 3] as uint8 RGB, or over nothing as straight RGBA."""
    if background is None:
        straight = torch.cat([image[..., :3] / image[..., 3:].clamp_min(1e-4), image[..., 3:]], -1)
    elif image.is_cpu:
        images = image.numpy().reshape(-1, image.shape[-3:].numel())
        return blending.flatten(images, background.numpy().ravel()).reshape(*image.shape[:-1], 3)
    else:
        straight = torch.addcmul(image[..., :3], 1 - image[..., 3:], background, value=1 / 255)
    return straight.mul_(255).round_().clamp_(0, 255).byte().cpu().numpy()


def _gsplat(gaussians: Gaussians, camera: Camera) -> Tensor:
    from gsplat import rasterization

    lens = [[camera.focal, 0, camera.centre[0]], [0, camera.focal, camera.centre[1]], [0, 0, 1]]
    view, intrinsics = (
        gaussians.means.new_tensor(matrix).expand(*gaussians.means.shape[:-2], 1, -1, -1)
        for matrix in (camera.view, lens)
    )
    colour, alpha, _ = rasterization(
        *gaussians,
        view,
        intrinsics,
        camera.width,
        camera.height,
        near_plane=NEAR,
        eps2d=camera.blur,
        sh_degree=round(gaussians.harmonics.shape[-2] ** 0.5) - 1,
        packed=False,
    )
    return torch.cat([colour, alpha], -1).squeeze(-4)


def _across_threads(kernel: Callable[..., None], *arguments: np.ndarray) -> None:
    # A pool for each call costs 0.1 ms, and leaves nothing that a fork could break.
    count = torch.get_num_threads()
    with ThreadPoolExecutor(count) as pool:
        others = [pool.submit(kernel, *arguments, first, count) for first in range(1, count)]
        kernel(*arguments, 0, count)
        for other in others:
            other.result()


class _CpuRasterizer(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, camera: Camera, *parts: Tensor) -> Tensor:
        arrays = tuple(part.detach().contiguous().numpy() for part in parts)
        lens = (camera.focal, *camera.centre, camera.blur)
        context.scene = (arrays, *(np.array(v, np.float32, order="C") for v in (camera.view, camera.position, lens)))
        splats = projection.project(*context.scene)
        context.splats = (splats, *blending.arrange(splats, camera.width, camera.height))
        image = torch.empty(camera.height, camera.width, 4, dtype=torch.float32)
        _across_threads(blending.blend, *context.splats, image.numpy())
        context.save_for_backward(image)
        return image

    @staticmethod
    def backward(context: Any, *by_output: Tensor) -> tuple[Tensor | None, ...]:
        splats, entries, _ = context.splats
        image, by_image = context.saved_tensors[0].detach().numpy(), by_output[0].contiguous().numpy()
        by_entry = np.empty((len(entries), 9), np.float32)
        _across_threads(blending.blend_backward, *context.splats, image, by_image, by_entry)
        by_gaussian = tuple(np.zeros_like(array) for array in context.scene[0])
        projection.project_backward(
            *context.scene, splats, blending.gather(entries, by_entry, len(splats)), by_gaussian
        )
        return None, *map(torch.from_numpy, by_gaussian)

"""The rasterizer beside its plain-torch twin: python benchmarks/rasterizer.py [DEVICE]

30,000 Gaussians about 2 px wide on a head-sized ellipsoid, at 512 px. The twin draws 4 rows and is scaled up.
"""

import statistics
import sys
import time
from dataclasses import replace

import numpy as np
import torch

from talking.splat.rasterizer import rasterize
from talking.splat.scene import Camera, Gaussians
from talking.splat.twin import rasterize_plainly

SIZE, COUNT, DISTANCE = 512, 30_000, 50


def head_scene(device):
    torch.manual_seed(0)
    means = torch.nn.functional.normalize(torch.randn(COUNT, 3)) * torch.tensor([0.35, 0.45, 0.4])
    scales = (torch.randn(COUNT, 3) * 0.5).exp() / 256
    rotations = torch.tensor([1.0, 0, 0, 0]).repeat(COUNT, 1)
    parts = means, rotations, scales, 0.2 + 0.8 * torch.rand(COUNT), torch.randn(COUNT, 1, 3)
    view = np.eye(4)
    view[2, 3] = DISTANCE
    camera = Camera(view, SIZE * DISTANCE, (SIZE / 2, SIZE / 2), SIZE, SIZE)
    return Gaussians(*(part.to(device).requires_grad_() for part in parts)), camera


def milliseconds(draw, gaussians, camera, backward, repeats):
    """Medians of CPU time and of wall time."""
    weights, times = torch.randn(camera.height, camera.width, 4).to(gaussians.means), []
    for _ in range(repeats + 1):
        start = np.array([time.process_time(), time.perf_counter()])
        with torch.set_grad_enabled(backward):
            image = draw(gaussians, camera)
        if backward:
            torch.autograd.grad(image, gaussians, weights)
        if image.is_cuda:
            torch.cuda.synchronize()
        times.append([time.process_time(), time.perf_counter()] - start)
    return np.array([1000 * statistics.median(column) for column in np.array(times[1:]).T])


def main(device="cpu"):
    gaussians, camera = head_scene(device)
    strip = replace(camera, height=4, centre=(SIZE / 2, 2))
    for threads in sorted({1, torch.get_num_threads()}) if device == "cpu" else [1]:
        torch.set_num_threads(threads)
        for name, backward in (("forward", False), ("forward and backward", True)):
            cpu, wall = milliseconds(rasterize, gaussians, camera, backward, 40)
            twin = milliseconds(rasterize_plainly, gaussians, strip, backward, 1)[1] * SIZE / strip.height
            print(f"{device}, {threads} threads, {name}: {cpu:.2f} ms CPU, {wall:.2f} ms wall; twin {twin:.0f} ms wall")


if __name__ == "__main__":
    main(*sys.argv[1:])

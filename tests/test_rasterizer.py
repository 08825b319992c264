import multiprocessing
import sys
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from talking.splat import rasterizer
from talking.splat.rasterizer import has_gsplat, rasterize, to_pixels
from talking.splat.scene import SH_TERMS, Camera, Gaussians
from talking.splat.twin import rasterize_plainly

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def scene(seed, width, height, degree=0, count=300, device="cpu"):
    random = torch.Generator().manual_seed(seed)
    gaussians = Gaussians(
        torch.rand(count, 3, generator=random) * 2 - 1,
        torch.randn(count, 4, generator=random),
        (torch.randn(count, 3, generator=random) * 0.6 - 2.8).exp(),
        torch.rand(count, generator=random),
        torch.randn(count, (degree + 1) ** 2, 3, generator=random),
    )
    view = np.eye(4)
    view[:3, :3], view[:3, 3] = Rotation.random(rng=seed).as_matrix(), (0.1, -0.1, 4)
    camera = Camera(view, 1.2 * min(width, height), (width / 2, height / 2), width, height)
    return Gaussians(*(part.to(device).requires_grad_() for part in gaussians)), camera


def psnr(a, b):
    return -10 * torch.log10((a - b).square().mean() + 1e-20).item()


@given(st.integers(0, 1000), st.integers(1, 90), st.integers(1, 90), st.integers(0, 3))
def test_any_size_matches_the_twin(seed, width, height, degree):
    gaussians, camera = scene(seed, width, height, degree)
    with torch.no_grad():
        assert psnr(rasterize(gaussians, camera), rasterize_plainly(gaussians, camera)) > 55


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("degree", [0, 1, 3])
def test_values_and_gradients_match_the_twin(device, degree):
    gaussians, camera = scene(degree, 75, 70, degree, device=device)
    camera = replace(camera, blur=0.5)
    weights = torch.randn(70, 75, 4, generator=torch.Generator().manual_seed(0)).to(device)
    fast, plain = rasterize(gaussians, camera), rasterize_plainly(gaussians, camera)
    assert psnr(fast, plain) > 55
    ours, twins = (torch.autograd.grad((image * weights).sum(), gaussians) for image in (fast, plain))
    for name, a, b in zip(Gaussians._fields, ours, twins, strict=True):
        assert (a - b).norm() / b.norm() < 5e-3, name


@pytest.mark.cuda
def test_cuda_uses_gsplat_where_installed(monkeypatch):
    if not has_gsplat():
        pytest.skip("gsplat is not installed")
    monkeypatch.delattr("talking.splat.projection.project")
    assert rasterize(*scene(0, 32, 32, device="cuda")).is_cuda


@pytest.mark.parametrize(
    ("backend", "cause"),
    [("_C = None", "nvcc"), ("raise RuntimeError('Error building extension')", "Error building"), ("_C = 1", None)],
)
def test_gsplat_without_its_kernels_is_passed_over_with_one_message(tmp_path, monkeypatch, capsys, backend, cause):
    (tmp_path / "gsplat/cuda").mkdir(parents=True)
    (tmp_path / "gsplat/__init__.py").touch()
    (tmp_path / "gsplat/cuda/_backend.py").write_text(backend)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(rasterizer, "_load_gsplat", cache(rasterizer._load_gsplat.__wrapped__))
    with patch.dict(sys.modules):
        for name in [name for name in sys.modules if name.startswith("gsplat")]:
            del sys.modules[name]
        assert [has_gsplat(), has_gsplat()] == [not cause] * 2
    assert [cause in line for line in capsys.readouterr().err.splitlines()] == [True] * bool(cause)


def test_harmonics_are_the_real_spherical_harmonics():
    x, y, z = direction = np.array([0.48, -0.6, 0.64])
    ours = np.bincount(SH_TERMS[:, 0].astype(int), SH_TERMS[:, 1] * np.prod(direction ** SH_TERMS[:, 2:], 1))
    for degree in range(4):
        for order in range(-degree, degree + 1):
            value = sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x)) * (2**0.5 if order else 1)
            assert ours[degree * (degree + 1) + order] == pytest.approx(
                value.imag if order < 0 else value.real, abs=1e-5
            )


def test_broken_and_hidden_gaussians_leave_the_rest_alone():
    gaussians, camera = scene(1, 40, 40)
    with torch.no_grad():
        expected = rasterize(Gaussians(*(part[4:] for part in gaussians)), camera)
        gaussians.means[0] = torch.nan
        gaussians.means[1] = torch.tensor(2 * camera.position)
        gaussians.rotations[2] = 0
        gaussians.opacities[3] = 0
        assert torch.equal(rasterize(gaussians, camera), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_pixels_over_a_background_and_over_nothing(device):
    image = torch.tensor([[[0.4, 0.0, 0.2, 0.4], [2.0, 1.0, 0.0, 1.0]]], device=device)
    background = torch.full((1, 2, 3), 100, dtype=torch.uint8, device=device)
    assert to_pixels(image, background).tolist() == [[[162, 60, 111], [255, 255, 0]]]
    assert to_pixels(image, None).tolist() == [[[255, 0, 128, 102], [255, 255, 0, 255]]]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kernels_survive_a_fork():
    gaussians, camera = scene(2, 64, 64)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    with torch.no_grad():
        expected = rasterize(gaussians, camera).numpy()
        child = context.Process(target=lambda: results.put(rasterize(gaussians, camera).numpy()), daemon=True)
        child.start()
    assert np.array_equal(results.get(timeout=60), expected)

"""The rasterizer in plain torch, every Gaussian against every pixel: what the fast ones are tested against."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from talking.splat.scene import MAX_ALPHA, MIN_ALPHA, NEAR, SH_TERMS, Camera, Gaussians


def rasterize_plainly(gaussians: Gaussians, camera: Camera) -> Tensor:
    """[height, width, 4], like `rasterize`."""
    view = gaussians.means.new_tensor(camera.view)
    seen = gaussians.means @ view[:3, :3].T + view[:3, 3]
    order = seen[:, 2].argsort(stable=True)
    order = order[seen[order, 2] > NEAR]
    means, rotations, scales, opacities, harmonics = (part[order] for part in gaussians)
    slope, depth = seen[order, :2] / seen[order, 2:], seen[order, 2]

    eye = torch.eye(3).to(view)
    real, imaginary = normalize(rotations).split([1, 3], 1)
    cross = torch.linalg.cross(eye[None], imaginary[:, None])  # [n, 3, 3] the matrix of "imaginary x"
    turn = eye + 2 * real[..., None] * cross + 2 * cross @ cross
    jacobian = (eye[:2] - slope[..., None] * eye[2]) * camera.focal / depth[:, None, None]  # [n, 2, 3]
    factor = jacobian @ view[:3, :3] @ turn * scales[:, None]
    precision = torch.linalg.inv(factor @ factor.mT + camera.blur * eye[:2, :2])

    x, y, z = normalize(means - view.new_tensor(camera.position))[..., None].unbind(1)
    terms = [term for term in SH_TERMS.tolist() if term[0] < harmonics.shape[1]]
    shade = torch.stack([k * x**i * y**j * z**m * harmonics[:, int(index)] for index, k, i, j, m in terms]).sum(0)
    paint = torch.cat([(shade + 0.5).clamp_min(0), torch.ones_like(x)], 1)  # [n, 4]

    centres = slope * camera.focal + view.new_tensor(camera.centre)
    dx = torch.arange(camera.width).to(view)[:, None] + 0.5 - centres[:, 0]  # [width, n]
    rows = []
    for row in range(camera.height):
        dy = row + 0.5 - centres[:, 1]
        distance = precision[:, 0, 0] * dx**2 + 2 * precision[:, 0, 1] * dx * dy + precision[:, 1, 1] * dy**2
        alpha = (opacities * torch.exp(-distance / 2)).clamp_max(MAX_ALPHA)
        alpha = alpha * (alpha >= MIN_ALPHA)
        rows.append((alpha * (1 - alpha).cumprod(1) / (1 - alpha)) @ paint)
    return torch.stack(rows)

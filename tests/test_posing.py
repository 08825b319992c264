import torch

from talking.avatar.posing import pose
from talking.avatar.skinning import Skin


def test_the_kernel_poses_as_its_plain_twin_does():
    torch.manual_seed(0)
    skin = Skin(torch.randint(9, (150, 6), dtype=torch.int32), torch.rand(150, 6))
    attributes, tables = torch.randn(150, 16), torch.randn(3, 9, 16)
    attributes[:, 14:] = tables[..., 14:] = 0
    arguments = attributes, skin, torch.rand(150, 1), tables, torch.randn(3, 2, 16, 16)
    with torch.inference_mode():
        fast = pose(*arguments)
    for ours, plain in zip(fast, pose(*arguments), strict=True):
        torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)

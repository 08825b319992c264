"""The third stage. The same module, run briefly on one target, fits a style that training did not see."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from talking.avatar.model import COLOUR, LID_ROW, POSITION, STORED_NAMES, Avatar
from talking.avatar.style.targets import StyleTarget, View
from talking.avatar.train.losses import style_statistics
from talking.media.images import contact_sheet
from talking.progress import Progress, reporting
from talking.splat.rasterizer import coverage, rasterize, spread_back, to_pixels
from talking.splat.scene import SH_CONSTANT
from talking.training.loop import TrainingModule

_FIT_STEPS = 120
_FIT_EXTRINSIC = 0.02  # the named styles are drawn to suit the Gaussians; other pictures lose more, and need more


class StyleModule(TrainingModule):
    """`strokes` are a fitted colour for each Gaussian. The predictor learns them, and colours what no view shows."""

    task, stored_names = "Training styles", STORED_NAMES

    def __init__(self, avatar: Avatar, targets: list[StyleTarget], steps: int, extrinsic: float) -> None:
        super().__init__()
        self.targets, self.steps, self.extrinsic = targets, steps, extrinsic
        self.points, self.plain = avatar.attributes[:, POSITION].clone(), avatar.attributes[:, COLOUR].clone()
        self.lids = (avatar.rows == LID_ROW).any(1)
        self.style_predictor = copy.deepcopy(avatar.style_predictor).requires_grad_()
        shown, start = [], []
        for target in targets:
            pixels = sum(view.weights * coverage(view.gaussians, view.camera) for view in target.views)
            colours = sum(view.weights[:, None] * spread_back(*view[:3]) for view in target.views)
            shown.append(torch.as_tensor(pixels))
            start.append((colours + 1e-3 * self.plain) / (shown[-1][:, None] + 1e-3))
        self.confidence = torch.stack(shown) / (torch.stack(shown) + 0.03)  # [styles, gaussians]
        self.start = torch.stack(start)
        self.strokes = nn.ParameterList(colours.clone() for colours in start)

    def make_optimizer(self) -> torch.optim.Optimizer:
        groups = [
            {"params": self.strokes, "lr": 0.02, "eps": 3e-8},
            {"params": self.style_predictor.parameters(), "lr": 3e-3},
        ]
        return torch.optim.Adam(groups, betas=(0.8, 0.99))

    def rate(self, step: int, group: dict[str, object]) -> float:
        return 1 - step / self.steps

    def _draw(self, colours: Tensor, view: View) -> Tensor:
        # Every Gaussian is drawn as it is, but takes only its share of this view's gradient.
        colours = colours.detach().lerp(colours, view.weights[:, None])
        with torch.autocast(colours.device.type, enabled=False):
            return rasterize(view.gaussians._replace(harmonics=(colours[:, None] - 0.5) / SH_CONSTANT), view.camera)

    def forward(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        turn, index = divmod(step, len(self.targets))
        target, strokes = self.targets[index], self.strokes[index]
        view = target.views[turn % len(target.views)]
        image = self._draw(strokes, view)
        drawn, wanted = image[..., :3], view.target * image[..., 3:].detach()
        some = torch.from_numpy(random.integers(len(strokes), size=4096)).to(strokes.device)
        predicted = self.style_predictor(self.points[some], self.plain[some], target.statistics)
        change = strokes - self.start[index]  # sharpening one view speckles the others, in hue most
        losses = {
            "rgb": 4 * nn.functional.mse_loss(drawn, wanted),
            "regulariser": 0.1 * change.square().mean() + 3 * change.var(1).mean(),
            "predictor": ((predicted - strokes[some].detach()).abs() * self.confidence[index, some, None] ** 4).mean(),
        }
        if self.extrinsic and turn % len(target.views) == 0:
            # Gaussians blur the teacher's strokes; this restores the contrast that they have in the style itself.
            found = style_statistics(drawn.permute(2, 0, 1), image[..., 3] > 0.99)
            losses["extrinsic_style"] = self.extrinsic * (found - target.statistics).norm()
        return losses

    @torch.no_grad()
    def colours(self) -> Tensor:
        """[styles, gaussians, 3]"""
        predicted = torch.stack(
            [self.style_predictor(self.points, self.plain, target.statistics) for target in self.targets]
        )
        confidence = self.confidence * ~self.lids
        return predicted.lerp(torch.stack(list(self.strokes)), confidence[..., None]).clamp(0, 1.1)

    def preview(self) -> np.ndarray:
        images = [self._draw(colours, self.targets[0].views[0]) for colours in self.colours()]
        return contact_sheet(
            [to_pixels(image, torch.full_like(image[..., :3], 220, dtype=torch.uint8)) for image in images], 3
        )


def fit_style(avatar: Avatar, target: StyleTarget, progress: Progress) -> Tensor:
    """Colours [gaussians, 3]. It takes seconds and stays on the avatar's device, so it skips the training loop."""
    module, random = StyleModule(avatar, [target], _FIT_STEPS, _FIT_EXTRINSIC), np.random.default_rng(0)
    optimizer = module.make_optimizer()
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: module.rate(step, {}))
    for step in reporting(range(_FIT_STEPS), "Fitting the style", _FIT_STEPS, progress):
        torch.stack(list(module(step, random).values())).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return module.colours()[0]

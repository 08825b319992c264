from dataclasses import dataclass

from talking.training.settings import require_ranges


@dataclass(frozen=True)
class AvatarSettings:
    """The keys of `talking train avatar --config FILE` and `--set`. docs/training.md describes them."""

    steps: int = 7000
    style_steps: int = 750  # the third stage; with 0, named styles are fitted when they are first used
    size: int = 512
    most_frames: int = 2000
    seed: int = 0
    credit: str = ""
    licence: str = ""

    # The paper's ablations.
    neutral_share: float = 0.25  # of the steps, for the neutral stage; 0 trains in one stage
    esam: bool = True
    emotion_feature: bool = True
    position_feature: bool = True
    densify: bool = True

    # The weights of the seven losses; 0 turns one off.
    rgb: float = 1.0
    perceptual: float = 0.02
    ssim: float = 0.05
    lips: float = 0.06
    landmarks: float = 1.0
    smoothness: float = 0.001
    extrinsic_style: float = 0.002

    def __post_init__(self) -> None:
        require_ranges(self, steps=(1, 10**7), size=(128, 1024), most_frames=(10, 50_000), neutral_share=(0, 1))

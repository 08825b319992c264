"""The shapes of the networks. The defaults are those of the released weights."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

MOTION_FRAMES = 2
TIME_POSITIONS = 32
AUDIO_WINDOW = 5
IDENTITY_SIZE = 512
LATENT_CHANNELS = 4
VAE_STRIDE = 8
LARGEST_SIZE = 2048


def _require_multiples(widths: Sequence[int], **divisors: int) -> None:
    for name, divisor in divisors.items():
        if any(width % divisor for width in widths):
            raise ValueError(f"the widths {list(widths)} must divide into {divisor} {name}")


@dataclass(frozen=True)
class AnimationConfig:
    size: int = 512  # side of the animated square, in pixels
    clip_frames: int = 16
    widths: tuple[int, ...] = (320, 640, 1280, 1280)  # per resolution; the last one has no attention
    layers: int = 2  # per resolution on the way down, and one more on the way up
    heads: int = 8
    groups: int = 32
    context_width: int = 768
    identity_tokens: int = 4
    uses_identity: bool = True  # False for a model trained with zeros, which needs no face recogniser
    audio_tokens: int = 32
    audio_hidden: int = 512
    wav2vec_layers: int = 12
    wav2vec_width: int = 768
    locator_widths: tuple[int, ...] = (16, 32, 64, 128)

    def __post_init__(self) -> None:
        stride = VAE_STRIDE * 2 ** (len(self.widths) - 1)
        if self.size % stride or not 0 < self.size <= LARGEST_SIZE:
            raise ValueError(f"size must be a multiple of {stride}, up to {LARGEST_SIZE}")
        if any(value == 0 and value is not False for value in astuple(self)) or len(self.locator_widths) != 4:
            raise ValueError("no count can be 0, and locator_widths must have four entries")
        _require_multiples(self.widths, groups=self.groups, heads=self.heads, halves=2)
        if not MOTION_FRAMES <= self.clip_frames <= TIME_POSITIONS - MOTION_FRAMES:
            raise ValueError(f"clip_frames must be from {MOTION_FRAMES} to {TIME_POSITIONS - MOTION_FRAMES}")

    @property
    def attending_widths(self) -> tuple[int, ...]:
        """The width of each layer that has transformers, in running order."""
        down = [width for width in self.widths[:-1] for _ in range(self.layers)]
        up = [width for width in self.widths[-2::-1] for _ in range(self.layers + 1)]
        return (*down, self.widths[-1], *up)


@dataclass(frozen=True)
class RestorerConfig:
    size: int = 512  # side of the aligned face, in pixels
    widths: tuple[int, ...] = (64, 128, 128, 256, 256, 512)  # per resolution
    groups: int = 32
    codes: int = 1024
    code_width: int = 256
    transformer_width: int = 512
    transformer_layers: int = 9
    heads: int = 8

    def __post_init__(self) -> None:
        stride = 2 ** (len(self.widths) - 1)
        if self.size % stride or not 2 * stride <= self.size <= LARGEST_SIZE:
            raise ValueError(f"size must be a multiple of {stride}, from {2 * stride} to {LARGEST_SIZE}")
        if 0 in astuple(self) or len(self.widths) < 3:
            raise ValueError("no count can be 0, and widths must have three entries or more")
        _require_multiples(self.widths, groups=self.groups)
        _require_multiples([self.transformer_width], heads=self.heads)


@dataclass(frozen=True)
class UpsamplerConfig:
    width: int = 64
    growth: int = 32
    blocks: int = 23


@dataclass(frozen=True)
class AdapterConfig:
    widths: tuple[int, ...]  # the animation network's `attending_widths`
    text_width: int = 768
    hidden: int = 256

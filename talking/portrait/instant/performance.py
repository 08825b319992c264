"""From motion and a prompt to the faces that a puppet takes."""

import numpy as np

from talking.face import landmarks
from talking.face.articulation import JAW, OPENING, SPREAD, measure
from talking.face.curves import smoothstep
from talking.face.expressions import ACTIONS, expression_of, strengths
from talking.face.pose import template
from talking.face.rig import Rig
from talking.motion.stream import Motion
from talking.portrait.instant.renderer import WarpRenderer

_WIDEST = 0.24  # what the opening tends to, however loud the shout
_JAW_WITH_OPENING = 0.22  # more of the opening comes from the jaw, or the upper lip would curl off the teeth
_SMILE, _FROWN, _LIFT = map(ACTIONS.index, ("smile", "frown", "lift"))


def own_smile(face: np.ndarray) -> float:
    """How much `face` [478, 3] smiles already, in units of the action. Mouths differ, so it must be wide and curved."""
    curved = face[[13, 14], 1].mean() - face[landmarks.MOUTH_CORNERS, 1].mean()
    wide = measure(face)[SPREAD] - measure(template().shape)[SPREAD]
    return float(np.clip(0.5 * (curved - 0.025) / 0.06 + 0.5 * wide / 0.14, 0, 1.2) * smoothstep(curved, 0.02, 0.05))


def faces_for(renderer: WarpRenderer, motion: Motion, actions: np.ndarray | None) -> np.ndarray:
    """Faces [n, 478, 3]. `actions` [actions] take the place of the photo's expression; None keeps it."""
    face = renderer.photo.face
    smile = own_smile(face)
    wanted = np.tile(strengths("neutral") if actions is None else actions, (len(motion.brows), 1))
    if actions is None:
        wanted[:, _SMILE] = -0.3 * smile  # nobody holds a grin for the camera while they talk
    elif actions[_SMILE] > 0.35:
        wanted[:, _SMILE] *= 0.92 - 0.17 * smile
    else:
        wanted[:, _SMILE] -= 1.1 * smile
        wanted[:, _FROWN] += 0.4 * smile
    wanted[:, _LIFT] = 0.7 * (wanted[:, _LIFT] + motion.brows)  # any higher needs folds, which a warp cannot make
    articulation = motion.articulation.copy()
    articulation[:, OPENING] = _WIDEST * np.tanh(articulation[:, OPENING] * 1.08 / _WIDEST)
    # A grin bares the whole of the teeth, so the lips must part further before the mouth is seen to open.
    articulation[:, OPENING] *= 1 + 0.35 * smoothstep(measure(face)[OPENING], 0.05, 0.12) * min(smile, 1)
    articulation[:, JAW] += _JAW_WITH_OPENING * articulation[:, OPENING]
    return Rig(face)(articulation, expression_of(wanted), motion.blink, motion.gaze)

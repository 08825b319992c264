"""From motion and a prompt to the faces that a puppet takes."""

import numpy as np

from talking.face import landmarks
from talking.face.articulation import SPREAD, measure
from talking.face.expressions import ACTIONS, expression_of, strengths
from talking.face.pose import template
from talking.face.rig import Rig
from talking.portrait.instant.photo import ramp
from talking.portrait.instant.puppet import Puppet
from talking.speech.motion import Motion

_SMILE, _LIFT = ACTIONS.index("smile"), ACTIONS.index("lift")


def own_smile(face: np.ndarray) -> float:
    """How much `face` [478, 3] smiles already, in units of the action. Mouths differ, so it must be wide and curved."""
    curved = face[[13, 14], 1].mean() - face[landmarks.MOUTH_CORNERS, 1].mean()
    wide = measure(face)[SPREAD] - measure(template().shape)[SPREAD]
    return float(np.clip(0.5 * (curved - 0.025) / 0.06 + 0.5 * wide / 0.14, 0, 1.2) * ramp(curved, 0.02, 0.05))


def faces_for(puppet: Puppet, motion: Motion, actions: np.ndarray | None) -> np.ndarray:
    """Faces [n, 478, 3]. `actions` [actions] take the place of the photo's expression; None keeps it."""
    face, wanted = (
        puppet.photo.face,
        np.tile(strengths("neutral") if actions is None else actions, (len(motion.blink), 1)),
    )
    if actions is not None:
        smile = own_smile(face)
        wanted[:, _SMILE] = max(actions[_SMILE] - smile, 0.5 * actions[_SMILE]) if actions[_SMILE] > 0.2 else -smile
    wanted[:, _LIFT] += motion.brows
    return Rig(face)(motion.articulation, expression_of(wanted), motion.blink, motion.gaze)

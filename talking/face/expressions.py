"""Expressions, authored as a few facial actions on the template. No footage goes into them."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from talking.face import landmarks
from talking.face.pose import template

# How points on the picture's left move at strength 1, in face space. The right side mirrors them.
_MOVES: dict[str, dict[int, tuple[float, float, float]]] = {
    "smile": {
        **{61: (-0.07, -0.07, 0.035), 13: (0, -0.012, 0.012), 0: (0, -0.004, 0.012), 17: (0, -0.02, 0.012)},
        **{
            205: (-0.035, -0.05, -0.02),
            50: (-0.018, -0.04, -0.015),
            129: (-0.014, -0.016, 0),
            212: (-0.055, -0.055, 0.01),
        },
    },
    "frown": {61: (-0.004, 0.045, 0), 13: (0, -0.012, 0), 17: (0, -0.02, -0.01), 199: (0, -0.02, 0), 212: (0, 0.03, 0)},
    "stretch": {61: (-0.045, 0.018, 0.02), 13: (0, 0, 0.008), 212: (-0.035, 0.015, 0)},
    "sneer": {
        **{129: (-0.006, -0.04, 0), 39: (0, -0.042, 0), 13: (0, -0.03, 0), 61: (0, -0.004, 0), 17: (0, -0.026, 0)},
        **{205: (0.004, -0.035, -0.01), 2: (0, -0.012, 0), 198: (0.004, -0.022, 0)},
    },
    "worry": {107: (0.012, -0.06, 0), 55: (0.014, -0.055, 0), 105: (0.008, -0.018, 0), 70: (0.004, 0.012, 0)},
    "lift": {
        **dict.fromkeys([107, 55, 66, 65, 105, 52, 63, 53], (0, -0.055, 0)),
        **dict.fromkeys([70, 46], (0, -0.042, 0)),
        **dict.fromkeys([109, 67, 103, 10], (0, -0.015, 0)),
    },
    "knit": {107: (0.028, 0.05, 0), 55: (0.028, 0.048, 0), 105: (0.016, 0.02, 0), 70: (0.006, -0.006, 0)},
    "stare": {159: (0, -0.022, 0), 160: (0, -0.018, 0), 158: (0, -0.02, 0), 145: (0, 0.004, 0), 52: (0, 0, 0)},
    "squint": {
        145: (0, -0.02, 0),
        144: (0, -0.017, 0),
        153: (0, -0.017, 0),
        159: (0, 0.008, 0),
        230: (0, -0.02, 0),
        52: (0, 0, 0),
    },
}
# Points that stay where they are, unless an action moves them.
_PINNED = [33, 133, 159, 145, 168, 6, 4, 2, 107, 105, 70, 61, 13]  # inside the face
_PINNED += [10, 109, 67, 103, 54, 21, 162, 234, 132, 172, 150, 152]  # on its outline

ACTIONS = tuple(_MOVES)
EMOTIONS: dict[str, dict[str, float]] = {
    "neutral": {},
    "calm": {"smile": 0.3, "stare": -0.5, "lift": 0.1},
    "happy": {"smile": 1.0, "squint": 0.6, "lift": 0.15},
    "sad": {"frown": 0.9, "worry": 1.1, "stare": -0.6},
    "angry": {"knit": 1.3, "squint": 0.5, "frown": 0.35, "sneer": 0.25},
    "fearful": {"worry": 0.9, "lift": 0.3, "stare": 1.0, "stretch": 0.9},
    "disgusted": {"sneer": 1.1, "knit": 0.7, "squint": 0.9, "frown": 0.6},
    "surprised": {"lift": 1.25, "stare": 1.0, "stretch": -0.4},
}
# An expression's code: a weight for each named emotion, then one for each action.
EXPRESSION_SIZE = len(EMOTIONS) + len(ACTIONS)


def spread_moves(sources: np.ndarray, moves: np.ndarray, targets: np.ndarray, reach: float) -> np.ndarray:
    """A smooth field at `targets` [n, d] that passes through `moves` [k, c] at `sources` [k, d]: [n, c]."""

    def kernel(points: np.ndarray) -> np.ndarray:
        distance = np.linalg.norm(points[:, None] - sources, axis=-1) / reach
        return (1 + distance) * np.exp(-distance)

    return kernel(targets) @ np.linalg.solve(kernel(sources) + 1e-4 * np.eye(len(sources)), moves)


@cache
def action_fields() -> np.ndarray:
    """How each action moves each point: [actions, 478, 3]."""
    shape, mirror, fields = template().shape.astype(float), np.array([-1, 1, 1]), []
    for given in _MOVES.values():
        moves = dict.fromkeys(_PINNED, (0.0, 0.0, 0.0)) | given
        at, by = shape[list(moves)], np.array(list(moves.values()))
        fields.append(spread_moves(np.r_[at, at * mirror][:, :2], np.r_[by, by * mirror], shape[:, :2], 0.07))
    result = np.array(fields, np.float32)
    result[:, np.ravel(landmarks.IRISES)] = 0
    return result


def strengths(name: str) -> np.ndarray:
    """A named emotion's strength of each action: [actions]."""
    return np.array([EMOTIONS[name].get(action, 0) for action in ACTIONS], np.float32)


def expression_code(weights: Mapping[str, float]) -> np.ndarray:
    """Named emotions and actions together, each weaker the more there are: [EXPRESSION_SIZE]."""
    code = np.array([weights.get(name, 0) for name in (*EMOTIONS, *ACTIONS)], np.float32)
    return code / np.sqrt(max(len(weights), 1), dtype=np.float32)


def action_strengths(codes: np.ndarray) -> np.ndarray:
    """Codes [..., EXPRESSION_SIZE] as authored actions alone: [..., actions]."""
    return codes[..., : len(EMOTIONS)] @ np.array(list(map(strengths, EMOTIONS))) + codes[..., len(EMOTIONS) :]


def expression_of(strength: np.ndarray) -> np.ndarray:
    """Strengths [..., actions] as an expression, which is a displacement of each point: [..., 478, 3]."""
    return np.tensordot(strength, action_fields(), 1).astype(np.float32)


@cache
def _reader() -> np.ndarray:
    fields = action_fields()[..., :2].reshape(len(ACTIONS), -1)
    gram = fields @ fields.T
    return np.linalg.solve(gram + 0.15 * np.diag(gram.diagonal()), fields).T.astype(np.float32)


def strengths_in(expression: np.ndarray) -> np.ndarray:
    """The strengths [..., actions] that come nearest to an expression [..., 478, 3]."""
    return expression[..., :2].reshape(*expression.shape[:-2], -1) @ _reader()

"""Free text to an expression, its strength and an amount of head motion.

Each clause is compared by meaning with the phrases in presets/prompts.toml. Sentence vectors hardly tell "happy" from
"not happy" or "very happy", so words of negation and degree are read first, by rule.
"""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from talking.errors import TalkingError
from talking.face.expressions import EMOTIONS, strengths
from talking.files import PRESETS
from talking.portrait.sentences import embed

MAX_CHARACTERS = 300
SLIGHT, PLAIN, STRONG = 0.5, 0.85, 1.2

_CLAUSES = re.compile(r"[,;.!:\n]|\b(?:and|but|while|yet|then|with(?! (?:no|a lot)\b))\b|(?=\b(?:without|with no)\b)")
_NOT = re.compile(
    r"\b(?:not|no|never|without|neither|nor|(?:do|does|is|are|should)n'?t)\b(?: at all)?|^stop\b| at all\b"
)
_LESS = re.compile(
    r"\b(?:slight(?:ly)?|a (?:little|tiny) bit|a (?:little|bit|touch|tad|hint|trace)(?: of)?|somewhat|mild(?:ly)?"
    r"|faint(?:ly)?|subtl[ey]|barely|hardly|kind of|sort of|vaguely|half|small|tiny)\b"
)
_MORE = re.compile(
    r"\b(?:very|really|extreme(?:ly)?|absolute(?:ly)?|utter(?:ly)?|total(?:ly)?|complete(?:ly)?|deeply|incredibly"
    r"|super|intense(?:ly)?|terribly|huge(?:ly)?|big|broad(?:ly)?|strong(?:ly)?)\b"
)
_OPPOSITES = {"happy": "sad", "calm": "fearful"}  # the lack of any other emotion is a neutral face
_LIVELINESS = {"still": (0.35, 0.1), "lively": (1.5, 1.8)}  # plain, strong
_AROUSAL = {"calm": -0.35, "sad": -0.3, "happy": 0.15, "angry": 0.25, "fearful": 0.1, "surprised": 0.15}
_SURE = 0.18  # the least score that is not a guess


@dataclass(frozen=True)
class Reading:
    """What a prompt was understood as. Printing it says so in words."""

    emotions: dict[str, float] = field(default_factory=dict)  # each one's strength, the strongest first
    liveliness: float = 1.0  # scales the head's motion
    ignored: tuple[str, ...] = ()  # clauses that ask for something else

    @property
    def emotion(self) -> str:
        return next(iter(self.emotions), "neutral")

    @property
    def degree(self) -> str:
        strength = self.emotions.get(self.emotion, PLAIN)
        return "slight" if strength < (SLIGHT + PLAIN) / 2 else "strong" if strength > (PLAIN + STRONG) / 2 else "plain"

    @property
    def motion(self) -> str:
        return "less" if self.liveliness < 0.6 else "more" if self.liveliness > 1.4 else "usual"

    def actions(self) -> np.ndarray:
        """The strength of each facial action: [actions]."""
        total = sum((strength * strengths(name) for name, strength in self.emotions.items()), strengths("neutral"))
        return total / np.sqrt(max(len(self.emotions), 1), dtype=np.float32)

    def __str__(self) -> str:
        faces = [name if name == "neutral" else f"{name} at {value:.0%}" for name, value in self.emotions.items()]
        said = f"The prompt was understood as: {' and '.join(faces) or 'the expression in the photo'}"
        said += f", with {self.liveliness:.0%} of the usual head motion."
        if self.ignored:
            said += f" Left out, as neither expression nor head motion: {', '.join(map(repr, self.ignored))}."
        return said


class _Examples(NamedTuple):
    centre: np.ndarray  # [384] what all the phrases share
    vectors: np.ndarray  # [phrases, 384]
    kinds: np.ndarray  # [phrases] an emotion, "still", "lively" or "other"
    strengths: np.ndarray  # [phrases]
    names: list[str]
    to_scores: np.ndarray  # [phrases, names] a kernel ridge regression


def _in_context(texts: Sequence[str]) -> np.ndarray:
    """In a sentence, a word such as "cross" or "blue" has the sense that it has for a face."""
    return embed([f"She looks {text}." for text in texts])


def _about(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return (vectors - centre) / np.linalg.norm(vectors - centre, axis=-1, keepdims=True)


def _likeness(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.exp(vectors @ others.T - 1) - np.exp(-1)


@cache
def _examples() -> _Examples:
    table = tomllib.loads((PRESETS / "prompts.toml").read_text("utf-8"))
    levels = {"slight": SLIGHT, "plain": PLAIN, "strong": STRONG}
    rows = [(text, kind, levels[level]) for kind in table for level, texts in table[kind].items() for text in texts]
    texts, kinds, values = zip(*rows, strict=True)
    embedded = _in_context(texts)
    centre = embedded.mean(0)
    vectors, wanted = _about(embedded, centre), np.equal.outer(kinds, list(table))
    to_scores = np.linalg.solve(_likeness(vectors, vectors) + 0.3 * np.eye(len(rows)), wanted)
    return _Examples(centre, vectors, np.array(kinds), np.array(values), list(table), to_scores)


def _meanings(text: str) -> dict[str, float]:
    """The emotion and the kind of motion that `text` names, if it does, each with its strength."""
    examples = _examples()
    vector = _about(_in_context([text])[0], examples.centre)
    scores = dict(zip(examples.names, _likeness(vector, examples.vectors) @ examples.to_scores, strict=True))
    found = {}
    for group in (EMOTIONS, _LIVELINESS):
        kind = max(group, key=scores.__getitem__)
        if scores[kind] > max(_SURE, 0.8 * scores["other"], 0.6 * max(scores.values())):
            own = examples.kinds == kind
            found[kind] = np.average(examples.strengths[own], weights=np.exp(20 * examples.vectors[own] @ vector))
    return {kind: float(strength) for kind, strength in found.items()}


def _read_clause(clause: str) -> dict[str, float]:
    negated, less, more = (bool(words.search(clause)) for words in (_NOT, _LESS, _MORE))
    bare = " ".join(_MORE.sub("", _LESS.sub("", _NOT.sub("", clause))).split())
    found = {}
    for kind, strength in (_meanings(bare) if re.search("[a-z]", bare) else {}).items():
        if kind in _LIVELINESS:
            if negated:
                found["still" if kind == "lively" else "lively"] = STRONG if kind == "lively" and not more else PLAIN
            else:
                found["still" if less else kind] = PLAIN if less else STRONG if more else strength
        elif negated:  # not smiling is a straight face, but not happy is a sad one
            found["neutral" if re.search("smil|grin|laugh", bare) else _OPPOSITES.get(kind, "neutral")] = SLIGHT
        else:
            found[kind] = SLIGHT if less else STRONG if more else strength
    return found


def check_length(prompt: str) -> None:
    if len(prompt) > MAX_CHARACTERS:
        raise TalkingError(f"The prompt is longer than the limit of {MAX_CHARACTERS} characters.")


def understand(prompt: str | None) -> Reading:
    """An empty prompt changes nothing. One that names neither an expression nor head motion is refused."""
    if not prompt or not prompt.strip():
        return Reading()
    check_length(prompt)
    found: dict[str, float] = {}
    ignored = []
    for clause in filter(None, map(str.strip, _CLAUSES.split(prompt.lower().replace("\u2019", "'")))):
        meanings = _read_clause(clause)
        found |= {kind: max(strength, found.get(kind, 0)) for kind, strength in meanings.items()}
        ignored += [] if meanings else [clause]
    if not found:
        raise TalkingError(
            f"The prompt {prompt!r} was not understood as an expression or an amount of head motion, which is all that "
            "it can set. Try English words such as 'smiling warmly', 'slightly worried' or 'calm, hardly moving'."
        )
    named = sorted(found.keys() & EMOTIONS.keys(), key=lambda name: (-found[name], name))
    emotions = {name: round(found[name], 2) for name in named if name != "neutral" or len(named) == 1}
    liveliness = 1 + sum(_AROUSAL.get(name, 0) * strength for name, strength in emotions.items()) / max(len(named), 1)
    for kind in sorted(found.keys() & _LIVELINESS.keys()):
        liveliness = float(np.interp(found[kind], (PLAIN, STRONG), _LIVELINESS[kind]))
    return Reading(emotions, round(liveliness, 2), tuple(ignored))

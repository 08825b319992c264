"""The phrases of presets/prompts.toml, to be matched word for word or compared by meaning."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from talking.face.expressions import EMOTIONS
from talking.files import PRESETS
from talking.portrait.sentences import embed

SLIGHT, PLAIN, STRONG = 0.5, 0.85, 1.2
ARTICLES = {"a", "an", "the", "he", "she", "him", "his", "her", "their"}  # skipped when phrases are matched
MOTIONS = {"still": "hardly moving", "usual": "natural motion", "lively": "lively"}  # each as a user would ask for it
ASKED = EMOTIONS.keys() | MOTIONS.keys()  # the kinds that a prompt can set

_LEVELS = {"slight": SLIGHT, "plain": PLAIN, "strong": STRONG}
_CONTRACTION = re.compile(
    r"\b(?:(do|does|did|is|are|was|were|has|have|had|should|would|could|must|need|ca|wo|ai|sha) ?n[' ]?t|(can)not)\b"
)
_AUXILIARIES = {"ca": "can", "wo": "will", "ai": "is", "sha": "will"}
_REMEMBERED = 256
_RIDGE = 0.3
_NEAREST_WEIGHT = 20  # how much more a nearer phrase counts towards the strength


class Meaning(NamedTuple):
    kind: str  # an emotion, "still", "lively", "other", or the part that a word plays
    strength: float = PLAIN


def split_words(text: str) -> list[str]:
    """Lower-case words and marks, with contractions written out."""
    text = unicodedata.normalize("NFKC", re.sub("[\u2018\u2019\u02bc\u00b4`]", "'", text)).casefold()
    text = _CONTRACTION.sub(lambda found: f"{_AUXILIARIES.get(found[1], found[1] or found[2])} not", text)
    text = re.sub(r"'(?:s|re|m|d|ll|ve)\b", "", text)
    text = re.sub(r"\b(\w+)-(?:less|free)\b|\b(?:un|anti)-(\w+)", r"not \1\2", text)
    text = re.sub(r"\b(?:at|after) \d[\d:.]*(?: ?s(?:ecs?)?)?\b", "seconds", text)  # any moment in the video
    text = re.sub(r"<([^<>]*)>", r"(\1)", text)  # brackets, not an arrow
    return re.findall(r"[^\W_]+|[^\w \t'\"\u201c\u201d-]", re.sub(r"\s-+\s", ",", text))


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads((PRESETS / "prompts.toml").read_text("utf-8"))


def _rows(tables: dict[str, Any]) -> Iterator[tuple[str, Meaning]]:
    for kind in tables:
        if kind not in ("exact", "words"):
            yield from ((text, Meaning(kind, _LEVELS[level])) for level in tables[kind] for text in tables[kind][level])


def listed(name: str) -> list[str]:
    """One of the lists under [words]."""
    return _tables()["words"][name]


@cache
def taught() -> dict[tuple[str, ...], Meaning]:
    """Every phrase, by its words less the articles."""
    parts = ("filler", "ordering", "person", "joining", "negation", "less", "more", "doubtful", "sequence")
    rows = [*_rows(_tables()), *_rows(_tables()["exact"])]
    rows += [(text, Meaning(part)) for part in parts for text in listed(part)]
    return {tuple(word for word in split_words(text) if word not in ARTICLES): meaning for text, meaning in rows}


class _Examples(NamedTuple):
    centre: np.ndarray  # [384] what all the phrases share
    vectors: np.ndarray  # [phrases, 384]
    kinds: np.ndarray  # [phrases]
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
    texts, meanings = zip(*_rows(_tables()), strict=True)
    kinds, strengths = zip(*meanings, strict=True)
    names = list(dict.fromkeys(kinds))
    embedded = _in_context(texts)
    centre = embedded.mean(0)
    vectors = _about(embedded, centre)
    to_scores = np.linalg.solve(_likeness(vectors, vectors) + _RIDGE * np.eye(len(texts)), np.equal.outer(kinds, names))
    return _Examples(centre, vectors, np.array(kinds), np.array(strengths), names, to_scores)


@lru_cache(_REMEMBERED)
def nearest(text: str) -> list[tuple[Meaning, float]]:
    """What `text` may mean, the likeliest first, each with a score from about 0 to 1."""
    examples = _examples()
    vector = _about(_in_context([text])[0], examples.centre)
    scores = _likeness(vector, examples.vectors) @ examples.to_scores
    weights = np.exp(_NEAREST_WEIGHT * examples.vectors @ vector)
    return [
        (Meaning(name, float(np.average(examples.strengths, weights=weights * (examples.kinds == name)))), float(score))
        for score, name in sorted(zip(scores, examples.names, strict=True), reverse=True)
    ]

"""Words that the prompt reader was not taught: negative forms, inflections and typos."""

import re
from difflib import get_close_matches
from functools import cache

from talking.portrait.phrases import ARTICLES, taught
from talking.portrait.sentences import in_vocabulary

_SHORTEST_STEM = 4  # "unit" is not "not it"
_SHORTEST_WITH_EXTRA_OR_MISSING_LETTER = 4
_SHORTEST_WITH_WRONG_LETTER = 6  # in a shorter word, it often makes another word: "smite", "hippy"
_SUGGESTION_LIKENESS = 0.75


@cache
def _own_words() -> set[str]:
    return {word for phrase in taught() for word in phrase} | ARTICLES


@cache
def _single_words() -> list[str]:
    return [phrase[0] for phrase in taught() if len(phrase) == 1]


def is_known(word: str) -> bool:
    return word in _own_words() or in_vocabulary(word)


def _stem(word: str, affixes: str, only_taught: bool = False) -> str | None:
    bare = re.sub(affixes, "", word, count=1)
    for stem in (bare, bare + "e", re.sub("i$", "y", bare), re.sub(r"(.)\1$", r"\1", bare)) if bare != word else ():
        if (stem,) in taught() or (not only_taught and len(bare) >= _SHORTEST_STEM and is_known(stem)):
            return stem
    return None


def _shared_start(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _is_typo(typed: str, word: str) -> bool:
    """Whether the two differ only in repeated letters, or by one slip after the first letter."""
    if re.sub(r"(.)\1+", r"\1", typed) == re.sub(r"(.)\1+", r"\1", word):
        return True
    start = _shared_start(typed, word)
    end = _shared_start(typed[start:][::-1], word[start:][::-1])
    got, wanted = typed[start : len(typed) - end], word[start : len(word) - end]
    if len(got) == 2 and got == wanted[::-1]:
        return True
    if len(got) + len(wanted) == 1:
        return start > 0 and len(typed) >= _SHORTEST_WITH_EXTRA_OR_MISSING_LETTER
    return start > 0 and len(got) == len(wanted) == 1 and len(typed) >= _SHORTEST_WITH_WRONG_LETTER


def typo_of(word: str) -> list[str]:
    return [known for known in _single_words() if _is_typo(word, known)]


def respell(word: str) -> list[str]:
    """The known words that `word` stands for, or itself."""
    if word in _own_words() or not word.isalpha():
        return [word]
    negated = _stem(word, r"^(?:un|non)(?=...)|(?<=...)less(?:ly)?$") or _stem(word, "^(?:in|im|dis)(?=.{5})", True)
    if negated:
        return ["not", negated]
    if in_vocabulary(word):
        return [word]
    if stem := _stem(word, r"(?<=...)(?:s|ly|ness|ful|fully|ing|ed|ish|y)$"):
        return [stem]
    meant = typo_of(word)
    meant = [known for known in meant if taught()[known,].kind != "filler"] or meant  # "angy" is not "any"
    return meant[:1] if len({taught()[known,].kind for known in meant}) == 1 else [word]


def spelt_like(word: str) -> list[str]:
    return get_close_matches(word, _single_words(), cutoff=_SUGGESTION_LIKENESS)

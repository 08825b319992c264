"""A prompt's words as clauses of terms, with each word of negation or degree tied to what it acts on.

Sentence vectors hardly tell "happy" from "not happy" or "very happy", so these words are read by rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from talking.portrait.phrases import ARTICLES, ASKED, Meaning, listed, taught

_MODIFIERS = ("negation", "less", "more")
_FILLERS = ("filler", "ordering", "person")
_MARKS = {"%": "doubtful"} | dict.fromkeys(">\u2192\u21d2\u27a1", "sequence")  # any other ends a clause


@dataclass
class Term:
    """A taught phrase with its meaning, or a run of other words with none."""

    words: list[str]
    meaning: Meaning | None = None
    lead: list[str] = field(default_factory=list)  # the filler and modifiers before it
    negations: int = 0
    degree: str | None = None  # "less" or "more"

    @property
    def kind(self) -> str | None:
        return self.meaning.kind if self.meaning else None

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def ambiguous(self) -> bool:
        """Whether it rests on a word that has another sense."""
        return any(word in listed("ambiguous") for word in ([self.text] if self.meaning else self.words))

    def __str__(self) -> str:
        return " ".join(self.lead + self.words)


class UnsureError(Exception):
    """Why a prompt has no one clear reading, in words that follow "The prompt was not understood: "."""


def match_phrases(words: list[str]) -> Iterator[Term]:
    """The longest taught phrase at each place, or else one word."""
    start = 0
    while start < len(words):
        end, meaning = start + 1, None
        if words[start] in ARTICLES or words[start] == "or":
            meaning = Meaning("filler")
        elif not words[start].isalnum():
            meaning = Meaning(_MARKS.get(words[start], "joining"))
        else:
            for stop in range(start + 1, len(words) + 1):
                phrase = tuple(word for word in words[start:stop] if word not in ARTICLES)
                if phrase in taught() and words[stop - 1] not in ARTICLES:
                    end, meaning = stop, taught()[phrase]
        yield Term(words[start:end], meaning)
        start = end


def _tied(matched: list[Term], earlier: Term | None) -> list[Term]:
    """One clause's terms. A degree that nothing follows acts on the term before it, which may be `earlier`."""
    terms: list[Term] = []
    waiting = Term([])
    nothing_to_deny = len(matched) > 1 and not any(term.kind in ASKED for term in matched)
    for term in matched:
        if term.kind == "doubtful" and nothing_to_deny:  # "lost her dog"
            term.meaning = None
        if term.kind == "negation":
            if terms and waiting.degree and not waiting.negations:  # "smile a lot no nodding"
                terms[-1].degree, waiting = waiting.degree, Term([])
            waiting.negations += 1
        elif term.kind in _MODIFIERS:
            waiting.degree = "less" if waiting.degree == "less" else term.kind  # "very slightly", "a bit too"
        elif term.kind == "person":
            waiting.degree = None
        if term.kind in _MODIFIERS + _FILLERS:
            waiting.lead += term.words
            continue
        modified = waiting.negations or waiting.degree
        if terms and not modified and not term.meaning and not terms[-1].meaning:
            terms[-1].words += waiting.lead + term.words
        else:
            term.lead, term.negations, term.degree = waiting.lead, waiting.negations, waiting.degree
            if terms and terms[-1].negations and not term.negations:
                continues = "or" in term.lead or (not modified and term.kind == terms[-1].kind)  # "no angry scowl"
                term.negations = int(continues)
            terms.append(term)
        waiting = Term([])
    last = terms[-1] if terms else earlier
    if waiting.negations and (waiting.degree != "more" or not last):
        raise UnsureError(f"it is unclear what {str(waiting)!r} denies")
    if last and waiting.degree:
        if last.negations and not terms:  # "no big smile, just a small one"
            raise UnsureError(f"it is unclear what {str(waiting)!r} acts on")
        last.degree = "less" if waiting.negations else waiting.degree  # "happy but not too much"
    return terms


def _with_ambiguous_words_joined(terms: list[Term]) -> list[Term]:
    """In "warm lighting", "warm" has no meaning of its own."""
    joined: list[Term] = []
    for term in terms:
        pair = [*joined[-1:], term]
        loose = [each.kind in (None, "other") or each.ambiguous for each in pair]
        unread = any(each.kind in (None, "other") for each in pair)
        if joined and all(loose) and unread and not (term.negations or term.degree or "with" in term.lead):
            joined[-1].words += term.lead + term.words
            joined[-1].meaning = None
        else:
            joined.append(term)
    return joined


def parse(words: list[str]) -> list[list[Term]]:
    clauses: list[list[Term]] = []
    joiner = ""
    for joining, group in groupby(match_phrases(words), lambda term: term.kind == "joining"):
        matched, earlier = list(group), clauses[-1][-1] if clauses else None
        if joining:
            joiner = matched[0].text
        elif terms := _tied(matched, None if joiner == "and" else earlier):
            if joiner == "and" and earlier and earlier.negations and terms[0].kind == "lively" and not terms[0].lead:
                raise UnsureError(f"it is unclear whether {str(earlier)!r} also denies {terms[0].text!r}")
            clauses.append(_with_ambiguous_words_joined(terms))
    return clauses

"""Footage of many people as one corpus: in step, balanced, and on one scale. Each folder is one speaker."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import find_objects, grey_closing, label, maximum_filter1d, uniform_filter1d

from talking.errors import TalkingError
from talking.face.articulation import CONSONANTS, OPENING, measure
from talking.face.pose import template, to_face_space
from talking.footage.clips import Clip, listed
from talking.footage.sync import MISMATCH, Sync, spoken_frames, synchronise
from talking.media.audio import FPS, SAMPLES_PER_FRAME
from talking.progress import Progress, reporting
from talking.speech_training import sounds
from talking.speech_training.consonants import consonants
from talking.speech_training.lip_shapes import lip_shape_strengths

LONGEST_SENTENCE = 5 * FPS
# The usual speaker among HDTF's: the deviation of each length while speaking, and for the opening its root mean square.
USUAL_SIZE = np.array([0.022, 0.082, 0.019, 0.035])
_MOST_GAIN = 2
_NEAR_SPEECH, _LONGEST_BREATH = 9, 25  # frames
_UNCONFIRMED = "there is too little speech to tell whether sound and lips match"


class Recording(NamedTuple):
    """A stretch in which the face is seen throughout, with its sound in step."""

    samples: np.ndarray  # [frames * 640]
    points: np.ndarray  # [frames, 478, 3] in pixels
    weight: float  # its share of the training

    def faces(self) -> np.ndarray:
        return to_face_space(self.points)[0]


class Sentence(NamedTuple):
    samples: np.ndarray  # [frames * 640]
    articulation: np.ndarray  # [frames, channels]
    first: int  # the spoken frames
    last: int


def synchronised_recordings(clips: Sequence[Clip], progress: Progress) -> tuple[list[Recording], int, list[str]]:
    """From the clips whose sound matches their lips; how many those are; and notes on the others."""
    speakers: dict[Path, list[Clip]] = defaultdict(list)
    for clip in clips:
        speakers[clip.path.parent].append(clip)
    synced: list[tuple[Clip, Sync]] = []
    for own in reporting(speakers.values(), "Synchronising", len(speakers), progress):
        synced += [(clip, sync) for clip, (_, sync) in zip(own, synchronise(own), strict=True)]
    # Lone sentences are too short for a verdict, and have the benefit of the doubt if there is nothing else.
    judged = any(sync.verdict == "match" or len(clip.points) > LONGEST_SENTENCE for clip, sync in synced)
    kept = "match" if judged else "unconfirmed"
    notes = [
        f"Left out {len(names)} of {len(clips)} clips, in which {cause}: {listed(names)}."
        for verdict, cause in (("mismatch", MISMATCH), ("unconfirmed", _UNCONFIRMED))
        if verdict != kept and (names := [str(clip.path) for clip, sync in synced if sync.verdict == verdict])
    ]
    matched = [(clip, sync.offset) for clip, sync in synced if sync.verdict == kept]
    runs = [(clip.path.parent, *run) for clip, offset in matched for run in _runs(clip, offset)]
    if not runs:
        raise TalkingError(" ".join(["No clip shows a face speaking its sound for half a second.", *notes]))
    frames: Counter[Path] = Counter()
    for speaker, _, points in runs:
        frames[speaker] += len(points)
    # A speaker counts by the root of their footage's length, so that one with an hour of it does not drown the rest.
    total = sum(np.sqrt(count) for count in frames.values())
    recordings = [Recording(s, points, len(points) / np.sqrt(frames[speaker]) / total) for speaker, s, points in runs]
    doubt = "" if kept == "match" else f", although {_UNCONFIRMED}"
    notes.append(f"Learning from {len(matched)} of {len(clips)} clips, in {len(frames)} folders{doubt}.")
    return recordings, len(matched), notes


def _runs(clip: Clip, offset: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """The samples and points of each stretch of half a second or more that has both a face and sound."""
    samples = clip.sound.read()
    starts = np.arange(len(clip.points) + 1) * SAMPLES_PER_FRAME + round(offset * SAMPLES_PER_FRAME)
    usable = clip.found & (starts[:-1] >= 0) & (starts[1:] <= len(samples))
    runs = [
        (samples[starts[run.start] : starts[run.stop]], clip.points[run]) for (run,) in find_objects(label(usable)[0])
    ]
    return [(sound, points) for sound, points in runs if len(points) >= FPS // 2 and sound.any()]


def usual_articulation(recording: Recording, lip_shapes: np.ndarray) -> np.ndarray:
    """[frames, channels] as the usual speaker would say it: sound tells how a mouth moves, but not how far.

    The consonants are left at 0.
    """
    faces, spoken = recording.faces(), spoken_frames(recording.samples)
    lengths, shapes = measure(faces), lip_shape_strengths(faces, lip_shapes)
    lengths[:, OPENING] = (lengths[:, OPENING] - max(np.quantile(lengths[:, OPENING], 0.01), 0)).clip(0)
    lengths -= (lengths - np.outer(lengths[:, OPENING], template().with_opening))[spoken].mean(0)
    size = lengths[spoken].std(0)
    size[OPENING] = np.sqrt(np.square(lengths[spoken, OPENING]).mean())
    gains = (USUAL_SIZE / (size + 1e-6)).clip(1 / _MOST_GAIN, _MOST_GAIN)
    return np.c_[lengths * gains, np.zeros((len(faces), 2)), shapes - shapes[spoken].mean(0)]


def make_sentences(samples: np.ndarray, articulation: np.ndarray) -> list[Sentence]:
    """A recording, cut at its quietest moments into pieces of a few seconds. Silent pieces are left out."""
    frames, spoken = samples.reshape(len(articulation), SAMPLES_PER_FRAME), spoken_frames(samples)
    loudness = uniform_filter1d(np.square(frames).mean(1), 5)
    # People keep their lips parted through a breath. In a longer silence they fidget, and the mouth learns to rest.
    speaking = grey_closing(spoken, _LONGEST_BREATH, mode="constant") | spoken
    articulation = articulation * uniform_filter1d(maximum_filter1d(speaking * 1.0, _NEAR_SPEECH), 3)[:, None]

    def pieces(start: int, stop: int) -> list[slice]:
        if stop - start <= LONGEST_SENTENCE:
            return [slice(start, stop)] if spoken[start:stop].any() else []
        margin = (stop - start) // 4
        cut = start + margin + int(loudness[start + margin : stop - margin].argmin())
        return pieces(start, cut) + pieces(cut, stop)

    return [_sentence(frames[piece].ravel(), articulation[piece], spoken[piece]) for piece in pieces(0, len(frames))]


def _sentence(samples: np.ndarray, articulation: np.ndarray, spoken: np.ndarray) -> Sentence:
    first, last = np.flatnonzero(spoken)[[0, -1]]
    return Sentence(samples / sounds.level(samples), articulation, first, last + 1)


class Corpus:
    def __init__(self, recordings: Sequence[Recording], lip_shapes: np.ndarray, progress: Progress) -> None:
        self._sentences = [make_sentences(each.samples, usual_articulation(each, lip_shapes)) for each in recordings]
        every = [sentence for sentences in self._sentences for sentence in sentences]
        for samples, articulation, first, last in reporting(every, "Finding consonants", len(every), progress):
            start, stop = max(first - _NEAR_SPEECH // 2, 0), last + _NEAR_SPEECH // 2
            articulation[start:stop, CONSONANTS] = consonants(
                samples[start * SAMPLES_PER_FRAME : stop * SAMPLES_PER_FRAME]
            )
        self._weights = np.array([each.weight for each in recordings])

    def draw(self, random: np.random.Generator) -> Sentence:
        sentences = self._sentences[random.choice(len(self._weights), p=self._weights)]
        return sentences[random.integers(len(sentences))]

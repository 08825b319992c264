"""Whether a clip's sound belongs to its lips, and how far apart they are.

Each clip is in one state: its sound trails by one of `_OFFSETS`, or is unrelated. The cross-correlation of the lip
opening that is seen with the one that is heard gives each state's likelihood, and Bayes' rule weighs them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax
from scipy.stats import norm

from talking.face.articulation import OPENING, measure
from talking.face.pose import to_face_space
from talking.footage.clips import Clip, listed
from talking.footage.crops import bridged
from talking.media.audio import FPS, SAMPLES_PER_FRAME
from talking.speech.model import articulate

MAX_OFFSET = 2 * FPS
_OFFSETS = np.arange(-MAX_OFFSET, MAX_OFFSET + 0.1, 0.25)  # frames
_MOTIONLESS = 0.004  # a lip opening that deviates less, in face space, is tracker's noise or silence
_SYLLABLE, _PHRASE = 2, 8  # frames; deviations of the filters that remove slow changes, and that measure local energy
_OWN_MEAN, _OWN_DEVIATION = 0.58, 0.09  # of the correlation of lips with their own sound, among HDTF's speakers
_UNRELATED, _FAR = 0.3, 0.25  # prior chances: of unrelated sound, and that an offset is not a small one
_USUAL_OFFSET, _OFFSET_JITTER = 3, 1  # frames; deviations among recordings, and among the clips of one set
_ODD_CLIP = 0.1  # the prior chance that a clip's state is not its set's
_SURE_OF_MATCH, _SURE_OF_MISMATCH = 0.97, 0.88  # a false match teaches wrong lips; a false mismatch only wastes sound
MISMATCH = "sound and lips do not match, as with a muted microphone, a dubbed track, a still or a listener"


class Sync(NamedTuple):
    verdict: Literal["match", "mismatch", "unconfirmed"]
    offset: float  # frames by which the sound trails the lips; 0 unless a match is likelier than not


def spoken_frames(samples: np.ndarray) -> np.ndarray:
    """bool [frames]: where a clean recording is within 26 dB of its loudest."""
    frames = samples[: len(samples) // SAMPLES_PER_FRAME * SAMPLES_PER_FRAME].reshape(-1, SAMPLES_PER_FRAME)
    energy = np.square(frames[:, 1:] - 0.9 * frames[:, :-1]).mean(1)  # tilted, so that hum counts less than an "s"
    return energy >= energy.max() / 400


def lip_opening(points: np.ndarray) -> np.ndarray:
    """[frames] in face space, from tracked points [frames, 478, 3] that may have gaps."""
    pieces = np.array_split(bridged(points, np.isfinite(points[:, 0, 0])), len(points) // 1000 + 1)  # to bound memory
    return np.concatenate([measure(to_face_space(piece)[0])[:, OPENING] for piece in pieces])


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's, and 0 where either does not vary."""
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12))


def advanced(values: np.ndarray, frames: float, length: int) -> np.ndarray:
    """`length` rows of `values` [n, ...], starting `frames` in, which may be negative or fractional."""
    at = np.clip(np.arange(length) + frames, 0, len(values) - 1)
    whole, part = at.astype(int), (at % 1).reshape(-1, *[1] * (values.ndim - 1))
    return (values[whole] * (1 - part) + values[np.minimum(whole + 1, len(values) - 1)] * part).astype(values.dtype)


def _syllables(opening: np.ndarray) -> np.ndarray:
    """Fast changes only, since some people rest with their mouth open. The root stresses the lips' closing."""
    root = np.sqrt(opening.astype(float).clip(0) + _MOTIONLESS)
    return root - gaussian_filter1d(root, _SYLLABLE)


def _lagged_sums(a: np.ndarray, b: np.ndarray, reach: int = MAX_OFFSET) -> np.ndarray:
    """The sum of a[t] * b[t + lag], for each lag from -`reach` to `reach`."""
    return np.correlate(np.pad(b, (reach, reach + len(a)))[: len(a) + 2 * reach], a, "valid")


def _likelihoods(seen: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """Of each of `_OFFSETS` and, last, of unrelated sound. They sum to 1."""
    if min(seen.std(), heard.std()) < _MOTIONLESS:
        return np.r_[np.zeros(len(_OFFSETS)), 1]
    a, b = _syllables(seen), _syllables(heard)
    # Only stretches in which both move count, so pauses and frames without a face say nothing either way.
    energy_a, energy_b = (gaussian_filter1d(np.square(signal), _PHRASE) for signal in (a, b))
    scale = _lagged_sums(np.sqrt(energy_a), np.sqrt(energy_b)) + 1e-12
    # Bartlett's formula for the variance of the correlation of unrelated signals.
    redundancy = max(1, _lagged_sums(a, a, _PHRASE) @ _lagged_sums(b, b, _PHRASE) / (a @ a) / (b @ b))
    variances = redundancy * (_lagged_sums(energy_a, energy_b) + 1e-12) / scale**2
    lags = np.arange(-MAX_OFFSET, MAX_OFFSET + 1)
    scores, variances = CubicSpline(lags, _lagged_sums(a, b) / scale)(_OFFSETS), np.interp(_OFFSETS, lags, variances)
    own = norm.logpdf(scores, _OWN_MEAN, np.sqrt((1 - _OWN_MEAN**2) ** 2 * variances + _OWN_DEVIATION**2))
    return softmax(np.r_[own - norm.logpdf(scores, 0, np.sqrt(variances)), 0])


def match_sounds(openings: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Sync]:
    """For each clip's lip openings [frames], as seen and as heard. Clips that were filmed alike vouch for each other.

    A few seconds alone are often too little for a verdict.
    """
    near = softmax(norm.logpdf(_OFFSETS, 0, _USUAL_OFFSET))
    prior = np.r_[(1 - _UNRELATED) * ((1 - _FAR) * near + _FAR / len(_OFFSETS)), _UNRELATED]
    alike = np.eye(len(prior))
    alike[:-1, :-1] = softmax(norm.logpdf(_OFFSETS, _OFFSETS[:, None], _OFFSET_JITTER), 1)
    given_set = (1 - _ODD_CLIP) * alike + _ODD_CLIP * prior  # [the set's state, a clip's]
    likelihoods = np.array([_likelihoods(seen, heard) for seen, heard in openings])
    votes = np.log(likelihoods @ given_set.T)
    from_others = softmax(np.log(prior) + votes.sum(0) - votes, 1) @ given_set
    return [_decide(belief / belief.sum()) for belief in from_others * likelihoods]


def _decide(posterior: np.ndarray) -> Sync:
    if posterior[-1] > _SURE_OF_MISMATCH:
        return Sync("mismatch", 0.0)
    offset = float(_OFFSETS[posterior[:-1].argmax()]) if posterior[-1] < 0.5 else 0.0
    # Syllables repeat, so a match counts only if one offset explains it.
    settled = posterior[:-1][np.abs(_OFFSETS - offset) <= _SYLLABLE].sum() > _SURE_OF_MATCH
    return Sync("match" if settled else "unconfirmed", offset)


def match_sound(seen: np.ndarray, heard: np.ndarray) -> Sync:
    """For one clip's lip openings [frames]."""
    return match_sounds([(seen, heard)])[0]


def best_offset(seen: np.ndarray, heard: np.ndarray) -> float:
    """By how many frames the lip opening `heard` trails the one `seen`; 0 if they are unrelated."""
    return match_sound(seen, heard).offset


def synchronise(clips: Iterable[Clip]) -> list[tuple[np.ndarray, Sync]]:
    """For each clip, the articulation heard in it, in step with its pictures [frames, 4], and how well they agree."""
    pairs = [
        (lip_opening(clip.points), np.concatenate(list(articulate(clip.sound.samples(), clip.sound.frames))))
        for clip in clips
    ]
    syncs = match_sounds([(seen, heard[:, OPENING]) for seen, heard in pairs])
    return [(advanced(heard, sync.offset, len(seen)), sync) for (seen, heard), sync in zip(pairs, syncs, strict=True)]


def _delay(offsets: Sequence[float]) -> str:
    milliseconds = 1000 * float(np.median(offsets)) / FPS
    return f"{'trails' if milliseconds >= 0 else 'leads'} the lips by {abs(milliseconds):.0f} ms"


def sync_notes(names: Sequence[str], syncs: Sequence[Sync]) -> list[str]:
    """What to tell of the clips with these `names`: a line for each verdict."""
    files, offsets, notes = defaultdict(list), defaultdict(list), []
    for name, sync in zip(names, syncs, strict=True):
        files[sync.verdict].append(name)
        offsets[sync.verdict].append(sync.offset)
    if matched := offsets["match"]:
        notes.append(f"The sound {_delay(matched)}; {len(matched)} of {len(syncs)} clips were put in step.")
    if files["mismatch"]:
        notes.append(f"In {listed(files['mismatch'])}, {MISMATCH}. Nothing is learned from that sound.")
    if files["unconfirmed"]:
        guesses = [offset for offset in offsets["unconfirmed"] if abs(offset) > _USUAL_OFFSET]
        notes.append(
            f"In {listed(files['unconfirmed'])}, a match of sound and lips could not be confirmed in so little speech."
            + (f" The sound probably {_delay(guesses)}." if guesses else "")
            + " Only the pictures are learned."
        )
    return notes

"""Finding faces, and following one through a video. A face is float32 [478, 3], as in `mesh.py`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from talking.errors import TalkingError
from talking.face import landmarks
from talking.face.classifier import human_score
from talking.face.mesh import Mesh, Region, around, detect, face_size, fit_mesh

SMALLEST_FACE = 40  # pixels high, in a portrait or in footage for Hallo2 and its enhancer
NO_FACE = "no face was found. Only human faces work, uncovered and seen from the front, not in profile."
_PROFILE_DEGREES, _SIDEWAYS_DEGREES = 48, 60
_BYSTANDER = 1 / 4  # of the largest face's size. Smaller ones do not count
# Logits. A face is sure if both the mesh and the detector are; any other must pass the classifier.
_SURE_PRESENCE, _SURE_DETECTION, _LEAST_DETECTION = 20, 1.85, 0.6
_HUMAN, _STILL_HUMAN = 4.0, 2.5  # to start a track, and to keep it
_PRESENCE_STEP = 6  # a change that means another thing in view, or a better way up
# A faint mesh, as on a rough painting, needs a better detection, and counts only in the first stage of a search.
_FAINT_PRESENCE, _FAINT_DETECTION = 10, 0.8
_MOST_CANDIDATES = 60  # in each stage after the first. Fur yields hundreds
_RECHECK_FRAMES = 25
_SAME_SIZE = 0.3  # of a region's side
# Levels of the search and quarter turns, in the order in which a still is searched. Each level costs four of the last.
_STAGES = [((0, 1, 2), (1, 2, 3)), ((3,), (0, 1, 2, 3)), ((4,), (0, 1, 2, 3)), ((5,), (0,))]


def find_faces(image: np.ndarray, levels: int = 3) -> list[np.ndarray]:
    """Every upright face in `image` [h, w, 3], the largest first. Each further level finds faces of half the size."""
    return [mesh.points for mesh in _search(image, range(levels)) if not quarter_turns(mesh.points)]


def search_still(image: np.ndarray, deep: bool = True) -> list[Mesh]:
    """The faces in `image`, the largest first, any way up, and if `deep` however small. Slow where there is none."""
    found = _search(image, range(3))
    for levels, turns in _STAGES if deep else _STAGES[:1]:
        if found or max(image.shape[:2]) / 2 ** levels[0] < 4 * SMALLEST_FACE * (levels[0] > 0):
            break
        found = _search(image, levels, turns, _FAINT_PRESENCE, _MOST_CANDIDATES)
    return found


def _search(
    image: np.ndarray, levels: Iterable[int], turns: Sequence[int] = (0,), presence: float = 0, most: int | None = None
) -> list[Mesh]:
    """The mesh alone sees faces in folds and in pets, so each is confirmed by the detector or the classifier."""
    candidates = [candidate for level in levels for candidate in _candidates(image, level, turns)]
    faces: list[Mesh] = []
    refused: list[Region] = []
    for _, region in sorted(candidates, key=lambda candidate: -candidate[0])[:most]:
        # A refused region rules out only its like, since a real face may lie inside it.
        taken = [around(face.points) for face in faces]
        if _among(region, taken + [other for other in refused if _alike(region, other)]):
            continue
        if not (mesh := _settle(image, region)) or mesh.presence < presence:
            continue
        score = _detection(image, around(mesh.points))[0]
        if not _sure(mesh, score):
            if score < (_FAINT_DETECTION if mesh.presence < _FAINT_PRESENCE else _LEAST_DETECTION):
                continue
            mesh = _right_way_up(image, mesh, score)
            if (human := human_score(image, mesh)) < _HUMAN:
                if human < _STILL_HUMAN or in_profile(mesh.points):  # any other near miss gets another look
                    refused.append(around(mesh.points))
                continue
        if not _among(around(mesh.points), taken):  # a mesh that began on the chin can end on a face already found
            faces.append(mesh)
    faces.sort(key=lambda face: -face_size(face.points))
    return [face for face in faces if face_size(face.points) > _BYSTANDER * face_size(faces[0].points)]


def _candidates(image: np.ndarray, level: int, turns: Sequence[int]) -> Iterator[tuple[float, Region]]:
    """What the detector sees in overlapping windows, whose side is the picture's long one, halved `level` times."""
    height, width = image.shape[:2]
    side = max(height, width) / 2**level
    shrink = min(1, 128 / side)
    size = max(1, round(width * shrink)), max(1, round(height * shrink))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    for x, y, turn in product(_window_centres(width, side), _window_centres(height, side), turns):
        for score, found in detect(small, Region(x * shrink, y * shrink, side * shrink, turn * np.pi / 2)):
            yield score, Region(found.x / shrink, found.y / shrink, found.side / shrink, found.angle)


def _window_centres(length: int, side: float) -> np.ndarray:
    if length <= side:
        return np.array([length / 2])
    return np.linspace(side / 2, length - side / 2, int(np.ceil((length - side) / (0.6 * side))) + 1)


def _settle(image: np.ndarray, region: Region) -> Mesh | None:
    rough = fit_mesh(image, region)
    return rough and fit_mesh(image, around(rough.points))


def _detection(image: np.ndarray, region: Region) -> tuple[float, Region]:
    """The detector's best, given a level and centred view."""
    return max(detect(image, region._replace(side=1.5 * region.side)), default=(-np.inf, region))


def _among(region: Region, others: list[Region]) -> bool:
    return any(np.hypot(region.x - other.x, region.y - other.y) < other.side / 3 for other in others)


def _alike(a: Region, b: Region) -> bool:
    return bool(abs(a.side - b.side) < _SAME_SIZE * b.side and np.cos(a.angle - b.angle) > np.cos(np.pi / 4))


def _sure(mesh: Mesh, detection: float) -> bool:
    return mesh.presence > _SURE_PRESENCE and detection > _SURE_DETECTION


def _right_way_up(image: np.ndarray, mesh: Mesh, score: float) -> Mesh:
    """The mesh will take an eye of a turned face for its mouth. `score` is the detector's for it as it lies."""
    region = around(mesh.points)
    turns = (region._replace(angle=region.angle + turn * np.pi / 2) for turn in (1, 2, 3))
    turned_score, region = max(_detection(image, turn) for turn in turns)
    turned = _settle(image, region) if turned_score > _LEAST_DETECTION else None
    return turned if turned and turned.presence > mesh.presence + _PRESENCE_STEP * (turned_score < score) else mesh


def in_profile(points: np.ndarray) -> bool:
    across = points[landmarks.EARS[1]] - points[landmarks.EARS[0]]
    return bool(np.degrees(np.arctan2(abs(across[2]), np.hypot(across[0], across[1]))) > _PROFILE_DEGREES)


def quarter_turns(points: np.ndarray) -> int:
    """How many, anticlockwise, stand the face upright. None for a head that is only tilted."""
    degrees = np.degrees(around(points).angle)
    return round(degrees / 90) % 4 if abs(degrees) > _SIDEWAYS_DEGREES else 0


def choose_face(faces: Sequence[Mesh], name: str, face: int | None = None) -> tuple[Mesh, list[str]]:
    """The first of `faces`, found in the picture called `name`, or number `face` from the left, and a note on that."""
    if not faces:
        raise TalkingError(f"{name}: {NO_FACE}")
    from_left = sorted(range(len(faces)), key=lambda index: faces[index].points[:, 0].mean())
    has = f"{name} has {len(faces)} face{'s' * (len(faces) > 1)}"
    if face is not None and not 1 <= face <= len(faces):
        raise TalkingError(f"{has}, so there is no face {face}. They count from 1, from the left.")
    chosen = faces[0 if face is None else from_left[face - 1]]
    if in_profile(chosen.points):
        raise TalkingError(f"{name}: the face is in profile. It must be seen from the front, with both eyes.")
    largest = f"the largest was used, number {from_left.index(0) + 1} from the left"
    return chosen, [f"{has}; {f'number {face} from the left was used' if face else largest}."] * (len(faces) > 1)


def main_face(image: np.ndarray, name: str, face: int | None = None) -> tuple[np.ndarray, list[str]]:
    """The largest face in the picture called `name`, or number `face` from the left, and a note on the choice."""
    chosen, notes = choose_face(search_still(image), name, face)
    return chosen.points, notes


class FaceTracker:
    """Follows the largest face from frame to frame, and looks again when it is lost."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._misses = self._unchecked = 0  # frames
        self._presence = np.inf  # at the last check
        self.most_faces = 0

    def __call__(self, image: np.ndarray) -> np.ndarray | None:
        if self._last is not None:
            mesh = fit_mesh(image, around(self._last))
            self._last = mesh.points if mesh and self._still_a_face(image, mesh) else None
        if self._last is None:
            # A search for small faces costs as much as 20 tracked frames.
            faces = find_faces(image, levels=3 if self._misses % 10 == 0 else 1)
            self._last, self._misses = (faces[0], 0) if faces else (None, self._misses + 1)
            self.most_faces, self._presence = max(self.most_faces, len(faces)), np.inf
        return self._last

    def _still_a_face(self, image: np.ndarray, mesh: Mesh) -> bool:
        """After a cut, the mesh can hold on to whatever took the face's place."""
        self._unchecked += 1
        if self._unchecked < _RECHECK_FRAMES and mesh.presence > self._presence - _PRESENCE_STEP:
            return True
        self._unchecked, self._presence = 0, mesh.presence
        return _sure(mesh, _detection(image, around(mesh.points))[0]) or human_score(image, mesh) > _STILL_HUMAN

    def track(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        """[frames, 478, 3], NaN where there is no face or it is in profile."""
        missing = np.full((landmarks.COUNT, 3), np.nan, np.float32)
        found = [missing if points is None or in_profile(points) else points for points in map(self, frames)]
        return np.array(found, np.float32).reshape(-1, landmarks.COUNT, 3)

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from talking.face.tracker import main_face
from talking.media.images import read_image
from talking.portrait.hallo2 import enhancer, framing
from talking.portrait.hallo2.identity import recogniser
from talking.portrait.hallo2.loaded import Networks
from talking.portrait.hallo2.pixels import to_tensor
from talking.portrait.hallo2.settings import Runtime


@given(st.integers(40, 400), st.integers(40, 400), st.floats(0.2, 1), st.floats(0, 1), st.floats(0, 1))
def test_the_square_holds_the_face_and_goes_back_where_it_was(width, height, share, across, down):
    face = share * min(width, height)
    corner = np.array([across * (width - face), down * (height - face)])
    points = np.array([corner, corner + face])
    square = framing.square_around(points, width, height)
    assert (points - square[:2] >= -1).all()
    assert (points - square[:2] <= square.side + 1).all()
    picture = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    pasted = framing.Backdrop(picture, square).paste(framing.cut(picture, square, square.side))
    assert np.array_equal(pasted, picture)


def test_only_edges_inside_the_picture_fade():
    backdrop = framing.Backdrop(np.zeros((100, 300, 3), np.uint8), framing.Square(100, 0, 100))
    frame = backdrop.paste(np.full((32, 32, 3), 255, np.uint8))[..., 0].astype(int)
    assert (frame[:, 110:190] == 255).all()
    assert not frame[:, :100].any()
    assert np.abs(np.diff(frame[50])).max() < 40


@pytest.fixture(scope="module")
def hopper(shared):
    picture = read_image(shared / "stills" / "portraits" / "grace_hopper.jpg")
    return picture, main_face(picture, "hopper")[0]


def test_the_identity_does_not_depend_on_where_the_face_is(hopper, checkpoint):
    (picture, points), model = hopper, checkpoint / "face_analysis" / "models" / "glintr100.onnx"
    turned = cv2.warpAffine(picture, cv2.getRotationMatrix2D((250, 250), 20, 0.8), (560, 560))
    upright = recogniser(model)(picture, points)
    assert upright.shape == (512,)
    assert np.corrcoef(upright, recogniser(model)(turned, main_face(turned, "turned")[0]))[0, 1] > 0.99
    assert np.corrcoef(upright, recogniser(model)(picture, points + 40))[0, 1] < 0.9


def test_faces_are_restored_in_place_and_steadily(hopper, checkpoint, monkeypatch):
    picture, points = hopper
    square = framing.square_around(points, picture.shape[1], picture.shape[0])
    still, points = framing.cut(picture, square, 256), (points[:, :2] - square[:2]) * 256 / square.side
    frames = (still + np.random.default_rng(0).normal(0, 3, (12, *still.shape))).clip(0, 255).astype(np.uint8)
    frames[9] = 0  # the face is lost
    raw, smoothed = enhancer.FaceTracker().track(frames[:9])[..., :2], enhancer.smoothed_faces(frames, points)
    assert np.abs(smoothed - points).mean() < 1.5
    assert np.diff(smoothed[4:9], axis=0).std() < 0.5 * np.diff(raw[4:], axis=0).std()

    restorer = Networks(Runtime(checkpoint, device="cpu")).restorer
    restorer.config = type(restorer.config)()
    monkeypatch.setattr(enhancer, "upsample", lambda _, small: framing.resize(small, 2 * len(small), 2 * len(small)))
    large = framing.resize(enhancer.upsample(None, still), 700, 700).astype(int)

    def difference(change):
        monkeypatch.setattr(enhancer, "restore", lambda _, faces, lead, _fidelity: change(faces[lead:, None]))
        (frame,) = enhancer.enhance(restorer, None, np.stack([still, still]), 1, points, 700, 1)
        return np.abs(frame - large).mean(-1)

    assert difference(lambda faces: faces).mean() < 0.5 * difference(lambda faces: faces.roll(1, -1)).mean()
    painted = difference(lambda faces: faces * 0 - 1)
    x, y = (points[1] * 700 / 256).astype(int)
    assert painted[y, x] == large[y, x].mean()
    assert not painted[:, :40].any()


@pytest.mark.parametrize(("count", "lead", "windows"), [(1, 0, [1]), (25, 0, [12, 16, 5]), (28, 4, [16, 16])])
def test_every_frame_is_encoded_once_and_only_kept_frames_are_decoded(checkpoint, count, lead, windows):
    restorer, encoded, decoded, seen = Networks(Runtime(checkpoint, device="cpu")).restorer, [], [], []
    restorer.encoder.register_forward_hook(lambda _, faces, _out: encoded.append(len(faces[0])))
    restorer.generator.blocks[0].register_forward_hook(lambda _, maps, _out: decoded.append(len(maps[0])))
    restorer.feat_emb.register_forward_hook(lambda _, tokens, _out: seen.append(tokens[0].shape[1]))
    faces = to_tensor(np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8))
    restored = torch.cat(list(enhancer.restore(restorer, faces, lead, 1)))
    assert (len(restored), sum(encoded), sum(decoded), seen) == (count - lead, count, count - lead, windows)
    if count > 16 and not lead:  # a segment that starts later gives the same frames
        assert torch.equal(restored[12:], torch.cat(list(enhancer.restore(restorer, faces[8:], 4, 1))))

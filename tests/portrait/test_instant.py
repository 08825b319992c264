import cv2
import numpy as np
import pytest

from talking.face import landmarks
from talking.face.articulation import OPENING, SPREAD, eye_opening, measure
from talking.face.expressions import strengths
from talking.face.matte import polygon
from talking.face.pose import template, to_face_space
from talking.face.tracker import find_faces
from talking.motion.stream import at_rest
from talking.portrait.instant.engine import repose
from talking.portrait.instant.opening import edges
from talking.portrait.instant.renderer import WarpRenderer
from talking.portrait.instant.retarget import faces_for
from talking.portrait.prompts import Reading, understand


def posed(renderer, opening=0.0, blink=0.0, degrees=(0, 0, 0), actions=None):
    motion = at_rest()
    motion.articulation[:], motion.blink[:] = opening * template().with_opening, blink
    if actions is not None:
        motion.expression[:, -len(actions) :] = actions
    return renderer.frame(faces_for(renderer.photo.face, motion)[0], np.radians(degrees), np.zeros(2))


def tracked(frame):
    return to_face_space(find_faces(frame)[0])


def test_with_no_motion_a_frame_is_the_photo(each):
    portrait, renderer = each
    decibels = cv2.PSNR(renderer.frame(renderer.photo.face, np.zeros(3), np.zeros(2)), portrait.pixels)
    print(f" {decibels:.1f} dB at rest")
    assert decibels >= 40


def test_smiling_widens_the_mouth(each):
    portrait, renderer = each
    smiling = tracked(repose(portrait, understand("smiling")))[0]
    gain = measure(smiling)[SPREAD] / measure(renderer.photo.face)[SPREAD] - 1
    print(f" {gain:.1%} wider")
    assert gain >= 0.05


def test_a_blink_hides_the_irises(each):
    _, renderer = each
    shut = posed(renderer, blink=1)
    assert eye_opening(tracked(shut)[0]) < 0.7 * eye_opening(renderer.photo.face)


def test_an_open_mouth_has_light_teeth_and_a_dark_inside_that_is_not_flat(each):
    portrait, renderer = each
    frame = posed(renderer, opening=0.14)
    u, v = renderer.photo.points[13, :2]
    corner = portrait.points[13, :2] - renderer.photo.to_pixels @ [u, v, 1]
    column = np.c_[np.full(40, u + 0.03), v + np.linspace(-0.01, 0.17, 40), np.ones(40)] @ renderer.photo.to_pixels.T
    x, y = (column + corner).astype(int).T
    light = frame[y, x].mean(1)
    assert light[:16].max() > 1.5 * light[12:].min() + 20
    assert light[12:].min() > 2


def test_the_head_turns_in_three_dimensions(each):
    _, renderer = each
    left, right = (tracked(posed(renderer, degrees=(0, yaw, 0)))[1].rotation for yaw in (-4, 4))
    assert 2 < np.degrees(cv2.Rodrigues(right @ left.T)[0][1, 0]) < 12  # the tracker reads about half of a turn


def test_hair_follows_the_head_and_the_background_holds_still(renderers):
    portrait, renderer = renderers("grace_hopper.jpg")
    changed = abs(posed(renderer, 0.1, degrees=(3, 4, 3)).astype(int) - portrait.pixels).max(-1)
    assert not changed[:300, :135].any()  # the flag
    assert not changed[:300, 400:].any()
    assert changed[30:90, 220:310].mean() > 30  # the cap's badge


@pytest.mark.parametrize("name", ["grace_hopper.jpg", "american_gothic.jpg"])
@pytest.mark.parametrize("emotion", ["happy", "angry", "surprised"])
def test_glasses_do_not_bend(renderers, name, emotion):
    portrait, renderer = renderers(name)
    frame = posed(renderer, 0.1, actions=strengths(emotion))
    rims = polygon(portrait.points[[116, 118, 100, 6, 329, 347, 345, 372, 449, 168, 229, 143]], frame.shape)
    assert abs(frame.astype(int) - portrait.pixels)[rims].mean() < 1.5


def test_only_those_who_wear_glasses_are_stiffened(facing, renderers):
    assert [path.name for path in facing if renderers(path.name)[1].glasses] == [
        "american_gothic.jpg",
        "grace_hopper.jpg",
    ]


def test_a_grey_photo_stays_grey(renderers):
    portrait, _ = renderers("example")
    grey = cv2.cvtColor(cv2.cvtColor(portrait.pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    assert np.ptp(posed(WarpRenderer(grey, portrait.points), 0.14, blink=0.7), axis=-1).max() <= 1


def test_a_face_that_fills_the_picture_and_runs_off_it(renderers):
    portrait, _ = renderers("example")
    left, top, right, _ = portrait.box
    bottom = round(portrait.points[landmarks.LOWER_LIP_OUTER[5], 1]) + 12
    pixels = portrait.pixels[top + 10 : bottom, left + 10 : right - 10].copy()
    renderer = WarpRenderer(pixels, portrait.points - np.float32([left + 10, top + 10, 0]))
    assert cv2.PSNR(renderer.frame(renderer.photo.face, np.zeros(3), np.zeros(2)), pixels) >= 40
    assert 12 < cv2.PSNR(posed(renderer, 0.12, degrees=(2, 2, 2)), pixels) < 35


def test_a_grin_can_shut_and_turn_sad(renderers):
    portrait, renderer = renderers("nasa_astronaut.png")
    assert measure(tracked(posed(renderer))[0])[OPENING] < 0.015
    sad = tracked(repose(portrait, Reading({"sad": 1.0})))[0]
    assert measure(sad)[SPREAD] < 0.88 * measure(renderer.photo.face)[SPREAD]


def test_sunglasses_stay_still_at_a_blink(renderers):
    portrait, _ = renderers("example")
    pixels, centres = portrait.pixels.copy(), portrait.points[landmarks.EYES, :2].mean(1).round().astype(int)
    cv2.line(pixels, *centres, (10, 10, 10), 5)
    for centre in centres:
        cv2.ellipse(pixels, centre, (36, 26), 0, 0, 360, (25, 22, 30), -1)
        cv2.line(pixels, centre - 12, centre + 6, (150, 150, 160), 2)  # a glint, which would smear
    renderer = WarpRenderer(pixels, find_faces(pixels)[0])
    assert np.array_equal(posed(renderer, blink=1), posed(renderer))


@pytest.mark.parametrize(
    ("name", "inside_the_eyes"),
    [
        ("../hard/cartoon_girl.png", [(198, 243), (307, 243), (198, 229), (307, 229)]),
        ("../styles/ukiyo-e_print.jpg", [(656, 758), (677, 744)]),
    ],
)
def test_drawn_eyes_both_shut(renderers, name, inside_the_eyes):
    portrait, renderer = renderers(name)
    shut = posed(renderer, blink=1)
    skin = np.median(portrait.pixels[polygon(portrait.points[landmarks.OVAL], shut.shape)], 0)
    for x, y in inside_the_eyes:
        assert abs(shut[y, x] - skin).max() < 0.6 * abs(portrait.pixels[y, x] - skin).max(), (x, y)


def test_the_lips_of_a_turned_face_do_not_tear_the_cheek():
    lines = np.array([[[0.02, 0], [0, -0.1], [0.4, 0]], [[0.02, 0], [0.01, 0.1], [0.4, 0]]])
    upper, lower = edges(lines, np.array([-0.1, 0.01, 0.5]))
    assert lower - upper == pytest.approx([0, 0.14, 0], abs=0.01)

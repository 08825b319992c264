"""Labelled pictures for `fit.py`: real faces with things drawn on them, in many styles, and pictures of no face."""

import cv2
import numpy as np

from talking.face import landmarks
from talking.face.matte import polygon
from talking.face.mesh import Region

SIDE = 256  # of every picture; a face is half as high
Y, X = np.indices((SIDE, SIDE)).astype(np.float32)
DOWN = np.array([0, 1])
random = np.random.default_rng(0)
between = random.uniform


def blur(image, sigma):
    return cv2.GaussianBlur(np.float32(image), (0, 0), sigma)


def noise(across, down=None):
    cells = random.normal(size=(int(SIDE / (down or across)) + 2, int(SIDE / across) + 2))
    return cv2.resize(np.float32(cells), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def any_colour():
    grey = between(0, 255) if random.random() < 0.6 else random.choice([15, 235])
    return grey + random.choice([0.05, 0.3, 1]) * (between(0, 255, 3) - grey)


def material(colour=None):
    """Flat, shaded, grainy, folded or patterned."""
    colour = any_colour() if colour is None else colour
    grain = noise(*np.exp(between(0.3, 4.2, 2)))[..., None]
    if random.random() < 0.15:
        return np.where(grain > between(0, 1), any_colour(), colour)
    return colour * (1 + random.choice([0, 0.08]) * noise(60)[..., None]) + random.choice([0, 4, 15]) * grain


def oval(centre, width, height, angle=0.0, power=2):
    x, y, c, s = X - centre[0], Y - centre[1], np.cos(angle), np.sin(angle)
    return abs((c * x + s * y) / width) ** power + abs((c * y - s * x) / height) ** power < 1


def stroke(start, end, width):
    ends = (tuple(map(int, point)) for point in (start, end))
    return cv2.line(np.zeros((SIDE, SIDE), np.uint8), *ends, 1, max(1, int(width))) > 0


def paint(image, mask, colours, opacity=1.0, relief=0.0, edge=0.7):
    shade = 1 - relief * 2 * (1 - np.roll(blur(mask, 4), -2, 0)).clip(0, 0.6)
    return image + opacity * blur(mask, edge)[..., None] * (colours * shade[..., None] - image)


def heading(angle):
    return np.array([np.sin(angle), np.cos(angle)])


def microphone(image, at):
    size, colour = between(14, 28), any_colour() * random.choice([0.3, 1])
    image = paint(image, stroke(at, at + 200 * heading(between(-1, 1)), size * between(0.5, 1.1)), any_colour() * 0.4)
    ball = colour + random.choice([0, 8, 25]) * noise(2)[..., None]
    return paint(image, oval(at, size, size * between(1, 1.3)), ball, relief=random.choice([0, 0.5]))


def hand(image, at, skin):
    angle, width, skin = between(-1.9, 1.9), between(11, 16), skin * between(0.85, 1.2)
    along, across = heading(angle), heading(angle + np.pi / 2)
    image = paint(image, stroke(at + 50 * along, at + 200 * along, 4.4 * width), material(skin), relief=0.3)
    for finger in (-1.5, -0.5, 0.5, 1.5):
        root, tip = at + finger * width * across + 45 * along, at + finger * width * across - between(20, 40) * along
        image = paint(
            image, stroke(root, tip, width), skin * (1 + 0.04 * noise(14)[..., None]), relief=between(0.1, 0.5)
        )
    return image


def cover_mouth(image, points, skin):
    mouth = points[landmarks.LIPS].mean(0) + random.normal(0, 3, 2)
    kind = random.choice(["mask", "microphone", "hand", "thing", "tongue"], p=[0.25, 0.22, 0.23, 0.2, 0.1])
    if kind == "mask":
        outline = points[
            [*landmarks.JAW_LINE[random.integers(1, 4) : -random.integers(1, 4)], random.choice([6, 195, 4, 2])]
        ]
        return paint(image, polygon(outline, image.shape), material(), relief=between(0, 0.3))
    if kind == "microphone":
        return microphone(image, mouth)
    if kind == "hand":
        return hand(image, mouth, skin)
    if kind == "tongue":
        length, pink = between(16, 26), skin.mean() * np.array([1.3, between(0.6, 0.85), between(0.65, 0.9)])
        top = points[landmarks.UPPER_LIP_INNER[5]]
        image = paint(image, oval(top + 8 * DOWN, 22, 9), pink * 0.2)
        return paint(
            image, oval(top + (length + 3) * DOWN, between(13, 19), length, power=2.5), material(pink), relief=0.4
        )
    shape = oval(mouth, between(24, 55), between(14, 36), between(-0.5, 0.5), random.choice([2, 8]))
    return paint(image, shape, material(), relief=random.choice([0, 0.4]))


def spectacles(image, points, dark):
    eyes = [points[eye].mean(0) + np.array([0, 2]) for eye in landmarks.EYES]
    width, height, power = np.linalg.norm(eyes[1] - eyes[0]) * between(0.36, 0.5), between(12, 25), between(2, 5)
    rim, thick = any_colour() * random.choice([0.2, 1]), between(0.8, 4)
    tint = material(any_colour() * random.choice([0.1, 0.25, 1], p=[0.4, 0.35, 0.25]))
    tint = tint + random.choice([0, 2]) * (Y - eyes[0][1])[..., None] * between(0.4, 1, 3)
    tint = tint + random.choice([0, 120]) * (noise(9) - 1).clip(0, 1)[..., None]
    opacity, lenses = (
        between(0.78, 1.1) if dark else between(0, 0.25),
        sum(oval(eye, width, height, 0, power) for eye in eyes) > 0,
    )
    frame = (sum(oval(eye, width + thick, height + thick, 0, power) for eye in eyes) > 0) | stroke(
        *(np.array(eyes) - [0, 5]), thick
    )
    return paint(paint(image, lenses, tint, min(opacity, 1)), frame & ~lenses, rim)


def beard(image, points):
    """It leaves at least the lower lip bare."""
    hair = between(15, 220) * np.array([1, between(0.8, 1), between(0.65, 1)]) * (1 + 0.2 * noise(1.5, 6)[..., None])
    mask = oval(points[0] - [0, between(0, 5)], between(22, 36), between(5, 10))
    if random.random() < 0.6:
        chin = oval(points[landmarks.CHIN] - [0, 8], between(25, 58), between(25, 45))
        mask |= chin & (blur(polygon(points[landmarks.LIPS], image.shape), 2) < 0.15)
    return paint(image, mask, hair, between(0.7, 1), edge=1.6)


def cartoon_eyes(image, points):
    width, height, iris, look = between(12, 21), between(7, 21), any_colour() * 0.6, [between(-5, 5), 0]
    for eye in (points[eye].mean(0) for eye in landmarks.EYES):
        inside, size = oval(eye, width, height), height * between(0.6, 0.95)
        image = paint(
            paint(image, oval(eye - [0, 2], width + 2, height + 2.5), np.float32(20)), inside, np.float32(235)
        )
        for radius, shift, colour in (
            (size, 0, iris),
            (size / 2, 0, np.float32(10)),
            (size / 5, -size / 3, np.float32(255)),
        ):
            image = paint(image, inside & oval(eye + look + shift, 0.8 * radius, radius), colour)
    return image


def cartoon_mouth(image, points, skin):
    """A bent line in place of the lips."""
    middle, bend, width = points[landmarks.LIPS].mean(0), between(-0.02, 0.02), between(8, 28)
    lips = blur(polygon(points[landmarks.LIPS], image.shape), 4) > 0.1
    line = (abs(Y - middle[1] - bend * (X - middle[0]) ** 2) < between(0.8, 2.5)) & (abs(X - middle[0]) < width)
    return paint(paint(image, lips, skin, edge=3), line, skin * between(0, 0.6) * [1, 0.6, 0.6])


def restyle(image):
    """As another camera or an artist would show it."""
    image, grey = image.clip(0, 255), image.clip(0, 255).mean(-1, keepdims=True)
    style = random.choice(["none", "grey", "sketch", "flat", "strokes"], p=[0.5, 0.14, 0.12, 0.12, 0.12])
    lines = ((blur(grey, between(0.6, 1.2)) + 5) / (blur(grey, between(2, 5)) + 5)).clip(0, 1)[..., None]
    if style == "grey":
        image = grey * [1, between(0.85, 1), between(0.7, 1)]
    elif style == "sketch":
        ink = any_colour() * 0.6
        image = ink + lines ** between(2, 8) * (between(200, 255) * np.array([1, 0.95, between(0.7, 1)]) - ink)
    elif style == "flat":
        smooth = cv2.medianBlur(np.uint8(image), 9)
        levels = smooth.mean(-1, keepdims=True) + 1
        image = smooth * (levels // 60 * 60 + 50) / levels * (lines > between(0.82, 0.93))
    elif style == "strokes":
        image = cv2.remap(np.float32(image), X + 1.2 * noise(5), Y + 1.2 * noise(5), cv2.INTER_LINEAR)
        image = (
            image
            + between(5, 20) * np.dstack([noise(3, 8) + noise(14) for _ in range(3)])
            + 12 * noise(2, 7)[..., None]
        )
    image = 255 * (image.clip(0, 255) / 255) ** np.exp(between(-0.5, 0.7)) * between(0.85, 1.15, 3)
    image = image * between(0.45, 1.25) * (1 + between(0, 0.25) * noise(110)[..., None])
    image = blur(image, random.choice([0.3, 0.3, 0.8, 1.6])) + random.choice([0, 2, 6]) * noise(1)[..., None]
    return np.uint8(image.clip(0, 255))


def face(image, points):
    """A picture, and whether its mouth and its eyes are hidden. `points` are [478, 2]."""
    image, skin = np.float32(image), np.median(image[polygon(points[landmarks.OVAL], image.shape)], 0)
    mouth, eyes = random.random() < 0.42, random.random() < 0.25
    if random.random() < 0.25:
        image = beard(image, points)
    elif random.random() < 0.25:
        lips = polygon(points[landmarks.LIPS], image.shape) & ~polygon(points[landmarks.MOUTH], image.shape)
        image = paint(image, lips, image * [between(0.6, 1.3), between(0.2, 0.6), between(0.3, 0.8)])
    elif random.random() < 0.3:
        image = cartoon_mouth(image, points, skin)
    if eyes or random.random() < 0.25:
        image = spectacles(image, points, eyes)
    elif random.random() < 0.25:
        image = cartoon_eyes(image, points)
    if mouth:
        image = cover_mouth(image, points, skin)
    elif random.random() < 0.25:  # near the mouth is not over it
        at = points[landmarks.CHIN] + [between(-50, 50), between(16, 40)]
        image = microphone(image, at) if random.random() < 0.5 else hand(image, at + 16 * DOWN, skin)
    if random.random() < 0.15:  # the picture ends close to the face
        x, y = X.clip(between(50, 85), between(170, 205)), Y.clip(between(40, 90), between(182, 210))
        image = cv2.remap(np.float32(image), np.float32(x), np.float32(y), cv2.INTER_LINEAR)
    return restyle(image), mouth, eyes


def no_face(frame, points):
    """A piece of a frame that holds at most a part of the face at `points`, or folds and blots."""
    size = np.ptp(points[:, :2], axis=0).max()
    if random.random() < 0.55:
        while True:
            at, side = between(0, 1, 2) * frame.shape[1::-1], size * np.exp(between(-1, 0.8))
            if side < 0.6 * size or np.linalg.norm(at - points[:, :2].mean(0)) > 0.45 * (size + side):
                break
        return restyle(np.float32(Region(*at, side, between(-1, 1)).crop(frame, SIDE)))
    image = material() * (1 + between(0, 0.4) * noise(between(10, 50), between(40, 400))[..., None])
    for _ in range(random.integers(7)):
        size = np.exp(between(2, 4.4))
        shape = oval(
            random.normal(SIDE / 2, 30, 2), size, size * between(0.6, 1.2), between(0, 3), random.choice([2, 6])
        )
        image = paint(image, shape, material(), relief=between(0, 0.7))
    return restyle(image)

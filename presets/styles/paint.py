"""Paints the named styles' pictures, a study of spheres in each medium: python presets/styles/paint.py"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

SIDE = 640
Y, X = np.indices((SIDE, SIDE)).astype(np.float32)
random = np.random.default_rng(3)


def blur(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma)


def noise(sigma):
    field = blur(random.normal(size=(SIDE, SIDE)), sigma)
    return field / field.std()


def study():
    """Light and dark, from 0 to 1: lit spheres on folded cloth."""
    tone = 0.22 + 0.16 * np.sin(X / 45 + 2 * np.sin(Y / 130)) + 0.15 * (1 - Y / SIDE)
    for x, y, radius in ((190, 180, 160), (480, 150, 115), (440, 430, 180), (130, 490, 115)):
        tone *= 1 - 0.85 * blur((np.hypot(X - x - 14, Y - y - 20) < radius).astype("f4"), 9)
        u, v = (X - x) / radius, (Y - y) / radius
        lit = 0.22 + 0.78 * (0.85 * np.sqrt((1 - u * u - v * v).clip(0)) - 0.35 * u - 0.4 * v).clip(0)
        tone = np.where(u * u + v * v < 1, lit, tone)
    return blur(tone.clip(0, 1), 1)


def ramp(tone, *colours):
    channels = np.array([list(bytes.fromhex(colour)) for colour in colours]).T / 255
    return np.stack([np.interp(tone, np.linspace(0, 1, len(colours)), channel) for channel in channels], -1)


def oil(tone):
    palette = ("141a33", "3a2c4a", "8a4a35", "cf7d48", "eeb070", "fbe3b0")
    canvas, (down, across) = ramp(tone, *palette), np.gradient(blur(tone, 14))
    for length, width, count in ((26, 10, 4000), (15, 6, 7000)):
        for x, y in random.integers(SIDE, size=(count, 2)):
            angle = np.arctan2(across[y, x], -down[y, x]) + random.normal(0, 0.25)
            along, aside = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
            colour = ramp(tone[y, x] + random.normal(0, 0.065), *palette) + random.normal(0, 0.022, 3)
            for bristle in np.arange(-width / 2, width / 2, 1.5):
                ends = [(x, y) + bristle * aside + way * along * length * random.uniform(0.3, 0.6) for way in (-1, 1)]
                shade = colour * (1 + 0.14 * bristle / width + random.normal(0, 0.02))
                cv2.line(canvas, *(end.astype(int).tolist() for end in ends), shade.tolist(), 2)
    return blur(canvas, 0.6)


def pencil(tone):
    paper = 0.62 + 0.38 * np.minimum(1.5 * tone, 1)
    for degrees, below, gap in ((52, 0.8, 7), (68, 0.5, 6), (140, 0.34, 6), (15, 0.17, 5)):
        across = X * np.sin(np.radians(degrees)) + Y * np.cos(np.radians(degrees)) + 1.3 * noise(12)
        lines = (0.5 + 0.5 * np.sin(2 * np.pi * across / gap)) ** 2
        paper = paper * (1 - lines * ((below - tone) * 1.8).clip(0, 0.55) * (1 + 0.3 * noise(3)))
    outline = ((blur(tone, 3.5) - blur(tone, 1.2)) * 11).clip(0, 0.8)
    return ramp(paper * (1 - outline) + 0.015 * noise(0.8), "17171c", "85838a", "f7f3ea")


def watercolour(tone):
    paper = np.full((SIDE, SIDE, 3), [0.99, 0.97, 0.92])
    washes = ((0.92, "fde3b8"), (0.76, "fbdccb"), (0.6, "f6cdc8"), (0.45, "d3c3dd"), (0.3, "92aed0"), (0.16, "74809f"))
    for below, pigment in washes:
        wet = blur((tone + 0.035 * noise(9) + 0.012 * noise(2.5) < below).astype("f4"), 0.8)
        dried_edge = (wet - blur(wet, 3)).clip(0)
        density = wet * (1 + 0.25 * noise(18) + 0.1 * noise(1.4)) + 2.6 * dried_edge
        paper *= ramp(0, pigment, pigment) ** density[..., None]
    return paper


def comic(tone):
    dots = 0.5 + 0.25 * (np.cos((X + Y) * 0.55) + np.cos((X - Y) * 0.55))
    picture = ramp((tone < 0.56) * 1.0, "ffe0b8", "f5a673")
    picture[dots > np.interp(tone, [0.38, 0.85], [0.45, 1])] = (0.89, 0.4, 0.3)
    picture[tone < 0.38] = (0.13, 0.27, 0.55)
    picture[(tone < 0.15) | (blur(tone, 4) - blur(tone, 1.5) > 0.022)] = (0.06, 0.05, 0.1)
    return blur(picture, 0.7)


def mosaic(tone):
    centres = (np.mgrid[5:SIDE:11, 5:SIDE:11].reshape(2, -1).T + random.uniform(-3, 3, (58 * 58, 2))).clip(0, SIDE - 1)
    distance, tile = KDTree(centres).query(np.dstack([Y, X]), 2)
    shades = tone[tuple(centres.astype(int).T)] + random.normal(0, 0.045, len(centres))
    colours = ramp(shades, "101c38", "1f5a6e", "b0663f", "dfa867", "f7e8c8") + random.normal(
        0, 0.015, (len(centres), 3)
    )
    return colours[tile[..., 0]] * (0.55 + 0.45 * (np.diff(distance) / 2.2).clip(0, 1))


if __name__ == "__main__":
    for medium in (oil, pencil, watercolour, comic, mosaic):
        picture = (255 * medium(study()).clip(0, 1)).astype(np.uint8)
        Image.fromarray(picture).save(Path(__file__).with_name(f"{medium.__name__}.jpg"), quality=84)

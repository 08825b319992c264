"""Fits the probes of `talking.face.classifier`: python presets/faces/fit.py VIDEO...

The shipped ones come from one clip each of the speakers of GRID, CREMA-D and HDTF.
"""

import sys
from collections import defaultdict
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import samples
from safetensors.numpy import save_file
from scipy.optimize import minimize
from scipy.special import expit

from talking.face.classifier import PROBES, resnet_features
from talking.face.mesh import Region, around, detect, fit_mesh
from talking.media.video import read_frames

FACES, OTHERS, DECAY = 3200, 1200, 0.01
CENTRE = Region(samples.SIDE / 2, samples.SIDE / 2, 0.75 * samples.SIDE)


def faces_in(videos):
    for video in videos:
        for frame in islice(read_frames(Path(video)), 0, 75, 14):
            height, width = frame.shape[:2]
            found = max(detect(frame, Region(width / 2, height / 2, max(height, width))), default=None)
            if found and (rough := fit_mesh(frame, found[1])) and (mesh := fit_mesh(frame, around(rough.points))):
                yield frame, mesh.points


def examples(faces):
    """The name of a probe, its features and their label."""
    for frame, points in (faces[index] for index in samples.random.integers(len(faces), size=FACES)):
        region = around(points)._replace(side=around(points).side * samples.SIDE / CENTRE.side)
        points = cv2.transform(points[None, :, :2], cv2.invertAffineTransform(region.to_image(samples.SIDE)))[0]
        picture, mouth, eyes = samples.face(region.crop(frame, samples.SIDE), points)
        if (rough := fit_mesh(picture, CENTRE)) and (mesh := fit_mesh(picture, around(rough.points))):
            features = resnet_features(picture, around(mesh.points))[0]
            yield from [
                ("face", features["face"], 1),
                ("mouth", features["mouth"], mouth),
                ("eyes", features["eyes"], eyes),
            ]
            yield from [("lips code", mesh.codes[0], mouth), ("eyes code", np.concatenate(mesh.codes[1:]), eyes)]
    for index in samples.random.integers(len(faces), size=OTHERS):
        yield "face", resnet_features(samples.no_face(*faces[index]), CENTRE)[0]["face"], 0


def logistic_regression(features, labels):
    """The weights, and then the bias."""
    mean, spread = features.mean(0), features.std(0) + 0.1 * features.std(0).mean()
    scaled = (features - mean) / spread

    def loss(parameters):
        weights = parameters[:-1].astype(np.float32)
        logits = scaled @ weights + parameters[-1]
        errors = np.float32(expit(logits) - labels) / len(labels)
        value = np.mean(np.logaddexp(0, logits) - labels * logits) + DECAY / 2 * weights @ weights
        return value, np.r_[errors @ scaled + DECAY * weights, errors.sum()]

    fitted = minimize(loss, np.zeros(len(mean) + 1), jac=True, method="L-BFGS-B").x
    return np.float32(np.r_[fitted[:-1] / spread, fitted[-1] - fitted[:-1] @ (mean / spread)])


if __name__ == "__main__":
    rows = defaultdict(list)
    for name, features, label in examples(list(faces_in(sys.argv[1:]))):
        rows[name].append((features, label))
    save_file(
        {name: logistic_regression(*map(np.array, zip(*pairs, strict=True))) for name, pairs in rows.items()}, PROBES
    )

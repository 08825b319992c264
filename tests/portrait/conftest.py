from pathlib import Path

import pytest

from talking.portrait.instant.renderer import WarpRenderer
from talking.portrait.picture import find_portrait

FACING = [
    "american_gothic.jpg",
    "frederick_douglass.jpg",
    "grace_hopper.jpg",
    "mona_lisa.jpg",
    "nasa_astronaut.png",
    "sargent_lady_agnew.jpg",
]


@pytest.fixture(scope="session")
def portraits(shared):
    return shared / "stills" / "portraits"


@pytest.fixture(scope="session")
def facing(portraits):
    return [portraits / name for name in FACING]


@pytest.fixture(scope="session")
def example():
    return Path(__file__).parents[2] / "examples" / "portrait.jpg"


@pytest.fixture(scope="session")
def renderers(request, example):
    """A portrait and its puppet by name, each made once. "example" needs only a clone."""
    made = {}

    def get(name):
        if name not in made:
            portrait = find_portrait(example if name == "example" else request.getfixturevalue("portraits") / name)
            made[name] = portrait, WarpRenderer(portrait.pixels, portrait.points)
        return made[name]

    return get


@pytest.fixture(params=["example", *FACING])
def each(request, renderers):
    return renderers(request.param)

import numpy as np
import pytest

import trackmine
from tests.runs import Thing, build_run
from trackmine.cli.main import main

CRATE, BARREL = "<b>crate</b>", "barrel"
QUICK = {"steps": 70, "batch": 2, "enlarge": 0.6, "max_frames": 150, "remeasure": False, "held_out": 0.3}


def yard():
    """Blue crates and yellow barrels of one shape, and green look-alikes of that shape too."""
    places = np.random.default_rng(0).integers((0, 10), (60, 120), (30, 2)).tolist()
    return [
        Thing(f"{name}{i}", kind=kind, cluster=part, frames=range(3 * i, 3 * i + 3), box=(x, y, x + 30, y + 40))
        for part, (name, kind) in enumerate([("crate", 2), ("barrel", 3), ("bush", 1)])
        for i, (x, y) in enumerate(np.add(places[10 * part : 10 * part + 10], (105 * part, 0)).tolist())
    ]


@pytest.fixture(scope="session")
def trained_yard(tmp_path_factory):
    """A folder with the `run`, and the `model` that `trackmine train` makes of it by default, in few steps."""
    folder = tmp_path_factory.mktemp("yard")
    run = build_run(folder, yard())
    trackmine.name(run, CRATE, cluster=0)
    trackmine.name(run, BARREL, cluster=1)
    trackmine.name(run, verdict="junk", cluster=2)
    (folder / "quick.toml").write_text("".join(f"{name} = {str(value).lower()}\n" for name, value in QUICK.items()))
    assert (
        main(["train", str(folder / "run"), "--out", str(folder / "model"), "--settings", str(folder / "quick.toml")])
        == 0
    )
    return folder

"""`watch`'s totals against the labels of PETS 2009."""

import pytest

from support import pets


@pytest.mark.parametrize("fps", [10, 2.5])
def test_lines_and_zones_are_within_7_percent_of_the_labels(assets, exported, tmp_path, fps):
    sets = [pets.places(seed) for seed in range(100, 105)]
    places = {kind: {name: it for each in sets for name, it in each[kind].items()} for kind in ("lines", "zones")}
    truth = pets.labelled_totals(assets, **places)
    model, video = exported(assets / "weights" / "yolo26n.pt"), pets.video_at(assets, fps, tmp_path)
    totals = pets.watched_totals(model, video, **places, folder=tmp_path / "run")
    for kind, names in places.items():
        wrong, true = pets.error(totals, truth, names)
        print(f"{kind} at {fps} fps: off by {wrong} of {true}")
        assert wrong < 0.07 * true

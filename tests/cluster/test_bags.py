"""Bags on SeaweedFS's S3 server and on an emulator of Google Cloud Storage."""

import numpy as np
import pytest

from tests.sources.bag_writers import images, write_mcap, write_ros1, write_ros2
from tests.sources.reading import only, pixels
from trackmine.sources.read import read_span
from trackmine.sources.spans import plan_spans

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(("name", "write"), [("a.bag", write_ros1), ("a.mcap", write_mcap), ("a", write_ros2)])
def test_a_shard_fetches_only_its_span_of_a_bag(bucket, tmp_path, monkeypatch, name, write):
    noise = np.random.default_rng(0).integers(0, 256, (200, 180, 240, 3), np.uint8)
    write(tmp_path / name, images("/camera", noise))
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        (stored := bucket / str(file.relative_to(tmp_path))).write_bytes(file.read_bytes())
    sequence = only(bucket / name)
    assert sequence.fingerprint == only(tmp_path / name).fingerprint
    span = plan_spans(sequence, 1, 0)[10]
    with stored.open() as handle:
        fetched, fetch = [], type(handle)._fetch_range
    monkeypatch.setattr(type(handle), "_fetch_range", lambda file, a, b: fetched.append(b - a) or fetch(file, a, b))
    assert np.array_equal([pixels(frame) for frame in read_span(sequence, span)], noise[100:110])
    assert 10 * noise[0].nbytes <= sum(fetched) < noise.nbytes / 5

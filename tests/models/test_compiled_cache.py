import os

import numpy as np
import pytest

from trackmine.inference import compiled_cache
from trackmine.inference.compiled_cache import compiled
from trackmine.inference.on_openvino import core, cpu_options, has_bf16

OPTIONS = cpu_options("bf16" if has_bf16() else "f32", 1)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a small convolution on a picture of some side, and says whether it had to be compiled."""
    import openvino
    import openvino.opset13 as ops

    monkeypatch.setenv("TRACKMINE_CACHE", str(tmp_path))
    image, kernel = ops.parameter([1, 3, -1, -1]), np.random.default_rng(0).random((8, 3, 3, 3), np.float32)
    output = ops.gelu(ops.convolution(image, kernel, [1, 1], [1, 1], [1, 1], [1, 1]), "erf")
    openvino.save_model(openvino.Model([output], [image]), path := tmp_path / "network.xml")
    reads, really = [], openvino.Core.read_model
    monkeypatch.setattr(openvino.Core, "read_model", lambda *given: reads.append(1) or really(*given))

    def run(side):
        reads.clear()
        picture = np.random.default_rng(0).random((1, 3, side, side), np.float32)
        return compiled(core(), path, (picture.shape,), OPTIONS)([picture])[0].tobytes(), bool(reads)

    return run


def test_a_kept_network_gives_the_same_bits_and_a_damaged_one_is_compiled_again(run, tmp_path):
    answer, was_compiled = run(16)
    assert was_compiled and run(16) == (answer, False)
    [file] = (tmp_path / "compiled").iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert [run(16), run(16)] == [(answer, True), (answer, False)]


def test_the_network_that_was_used_longest_ago_makes_room(run, tmp_path, monkeypatch):
    run(16)
    [file] = (tmp_path / "compiled").iterdir()
    monkeypatch.setattr(compiled_cache, "MAX_BYTES", 2.5 * file.stat().st_size)
    assert [run(side)[1] for side in (24, 16, 32, 16, 24)] == [True, False, True, False, True]


def test_a_cache_that_cannot_be_written_only_costs_time(run, tmp_path):
    (tmp_path / "compiled").touch()
    assert run(16) == run(16)


def test_conversions_of_a_graph_that_were_used_longest_ago_make_room_and_nothing_else_does(run, tmp_path, monkeypatch):
    def convert(stem, day):
        for suffix in (".xml", ".bin", ".json", ".lock"):
            made = tmp_path / f"network{suffix}"
            (file := tmp_path / f"{stem}{suffix}").write_bytes(made.read_bytes() if made.exists() else b"")
            os.utime(file, (86400 * day, 86400 * day))
        return tmp_path / f"{stem}.xml"

    def kept():
        return {file.stem for file in tmp_path.glob("*-*")}

    used, stale, newer, newest = (convert(f"compact-{day:016x}", day) for day in range(1, 5))
    quantised, _ = convert(f"{used.stem}-int8-0123abcd", 1), convert(f"{stale.stem}-int8-0123abcd", 2)
    others = {convert(stem, 0).stem for stem in (f"DetrGraph-{0:016x}", "compact-of-the-user")}
    compiled(core(), quantised, ((1, 3, 16, 16),), OPTIONS)
    assert len(kept()) == 8
    size = sum(file.stat().st_size for file in tmp_path.glob("network.*"))
    monkeypatch.setattr(compiled_cache, "MAX_GRAPH_BYTES", 3.5 * size)
    compiled(core(), newest, ((1, 3, 16, 16),), OPTIONS)
    assert kept() == others | {used.stem, quantised.stem, newest.stem} and not newer.exists()
    monkeypatch.setattr(compiled_cache, "MAX_GRAPH_BYTES", 0)
    compiled(core(), newest, ((1, 3, 24, 24),), OPTIONS)
    assert kept() == others | {newest.stem}

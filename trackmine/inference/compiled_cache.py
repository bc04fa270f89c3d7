"""Keeps compiled networks on disk, since reading one back takes under half the time of compiling it.

OpenVINO's own cache would not do: it has no limit, no checksum, and workers would read each other's unfinished files.
The conversions that they are compiled from have a limit too, since each trained model adds one.
"""

import hashlib
import os
import platform
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trackmine.files import Location
from trackmine.inference.cache import cache_folder
from trackmine.inference.int8 import cpu_features

if TYPE_CHECKING:
    import openvino

MAX_BYTES = 2e9  # about ten frame sizes of mining's networks
# For each graph apart, so that a command never deletes another of its own networks, which it has yet to compile.
MAX_GRAPH_BYTES = 1e9  # four conversions of DETR, or four hundred of the compact detector
_CONVERTED = re.compile(r"(?P<conversion>(?P<graph>\w+)-[0-9a-f]{16})(-int8-[0-9a-f]{8})?\.(xml|bin|json|lock)")


def compiled(
    core: "openvino.Core", path: Path, shapes: tuple[tuple[int, ...], ...], options: Mapping[str, str | int]
) -> "openvino.CompiledModel":
    """Compile a converted network for these input shapes, unless this machine has done so."""
    from openvino import Tensor

    written = [path.with_suffix(suffix).stat().st_mtime_ns for suffix in (".xml", ".bin")]
    cpu = [platform.machine(), core.get_property("CPU", "FULL_DEVICE_NAME"), os.environ.get("ONEDNN_MAX_CPU_ISA")]
    key = hashlib.sha1(repr([path.name, written, shapes, options, cpu, cpu_features()]).encode()).hexdigest()
    file = cache_folder() / "compiled" / key
    with suppress(OSError):  # marks the conversion as used; the times of its other files are in the key
        os.utime(path.with_suffix(".json"))
    if (blob := _read(file)) is not None:
        network = core.import_model(Tensor(blob, shared_memory=True), "CPU", options)
        network.mapping = blob  # it reads its weights from there, and would not keep them alive
        return network
    model = core.read_model(path)
    model.reshape({index: list(shape) for index, shape in enumerate(shapes)})
    network = core.compile_model(model, "CPU", options)
    with suppress(OSError):  # the cache may be read-only or full
        with Location(str(file)).staged() as draft, draft.open("wb") as stream:
            exported = network.export_model().getbuffer()
            stream.write(exported)
            stream.write(zlib.crc32(exported).to_bytes(4))
        _evict(([each] for each in file.parent.iterdir()), MAX_BYTES)
        _evict(_conversions_like(path), MAX_GRAPH_BYTES)
    return network


def _read(file: Path) -> np.ndarray | None:
    """Map the file, so that all workers share its weights."""
    try:
        blob, checksum = np.split(np.memmap(file, mode="c"), [-4])
    except (OSError, ValueError):
        return None
    with suppress(OSError):
        file.touch()
    return blob if checksum.tobytes() == zlib.crc32(blob.data).to_bytes(4) else None


def _conversions_like(path: Path) -> list[list[Path]]:
    """List the files of each conversion of the same graph. A conversion includes its int8 versions."""
    conversions, graph = defaultdict(list), path.name.partition("-")[0]
    for file in cache_folder().iterdir():
        if (parts := _CONVERTED.fullmatch(file.name)) and parts["graph"] == graph:
            conversions[parts["conversion"]].append(file)
    return list(conversions.values())


def _evict(networks: Iterable[list[Path]], limit: float) -> None:
    """Delete the files of the networks that were used longest ago, beyond the limit. The latest always stays."""
    total = 0
    for place, files in enumerate(sorted(networks, key=lambda own: -max(each.stat().st_mtime for each in own))):
        total += sum(file.stat().st_size for file in files)
        for file in files if place and total > limit else ():
            file.unlink()

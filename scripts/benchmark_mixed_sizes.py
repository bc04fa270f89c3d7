"""Times `detect` and `mine` on photographs of mixed sizes, and on the same photographs at one size of equal area.

python scripts/benchmark_mixed_sizes.py DATA/coco
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import measure
from PIL import Image


def write_photographs(files: list[Path], scratch: Path) -> None:
    """Each is 0.3 megapixels, and keeps its own shape in `mixed`."""
    for folder in ("mixed", "one size"):
        (scratch / folder).mkdir()
        for file in files:
            image = Image.open(file).convert("RGB")
            own = np.array(image.size) * (640 * 480 / np.prod(image.size)) ** 0.5
            image.resize(own.round().astype(int).tolist() if folder == "mixed" else (640, 480)).save(
                scratch / folder / file.name
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--count", type=int, default=12)
    parser.add_argument("--commands", nargs="+", default=["detect", "mine"], choices=["detect", "mine"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_photographs(sorted(arguments.photographs.rglob("*.jpg"))[: arguments.count], scratch)
        for command in arguments.commands:
            for folder in ("one size", "mixed"):
                words = ["detect", "oracle"] if command == "detect" else ["mine", "--preset", "fast"]
                out, before = scratch / f"{command} {folder}.parquet", os.times()
                cost = measure([sys.executable, "-m", "trackmine", *words, scratch / folder, "--out", out], cores=1)
                seconds = sum(os.times()[2:4]) - sum(before[2:4])
                print(f"{command:<8}{folder:<10}{seconds:6.1f} CPU seconds{cost.gigabytes:6.1f} GB", flush=True)


if __name__ == "__main__":
    main()

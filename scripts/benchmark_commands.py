"""Time the commands after `mine`, from the shell and from Python, for docs/benchmarks/commands.md.

    python scripts/benchmark_commands.py SMALL LARGE [--models] [--only WORD]

SMALL and LARGE are mined runs whose recordings are at their paths. They are copied, and not changed. `--models` adds
the commands that spend their time in a network. Python's times leave out the imports, as in a notebook.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

import trackmine

CATEGORIES = "SELECT category, count(*) FROM observations JOIN categories USING (track_id) GROUP BY 1"
RARE_FINDS = "FROM clusters JOIN tracks USING (track_id) SELECT track_id, score WHERE rare_rank <= 20"
LARGEST_BOX = "FROM observations SELECT frame, x1, y1, x2, y2 WHERE sequence = ? ORDER BY y2 - y1 DESC LIMIT 1"


class Step(NamedTuple):
    title: str
    words: list[object]
    call: Callable[[], object]


def steps(run: Path, models: bool) -> Iterator[Step]:
    """List the steps in an order in which each has what it needs. `forget` comes last."""
    manifest, out = trackmine.open_run(run).manifest, run.parent
    sequence, labels = manifest.sequences[0].name, out / "coco/annotations/instances_train.json"
    track = trackmine.query(run, "SELECT min(track_id) FROM tracks")[0][0].as_py()
    frame, *box = trackmine.open_run(run).query(LARGEST_BOX, [sequence]).to_pylist()[0].values()

    def step(title: str, command: str, *arguments: object, **settings: object) -> Step:
        """A command whose flags are its function's keywords."""
        flags = [
            f"--no-{name}" if value is False else f"--{name}" if value is True else f"--{name}={value}"
            for name, value in ((name.replace("_", "-"), value) for name, value in settings.items())
        ]
        function = getattr(trackmine, command.replace("-", "_").replace(" ", "_"))
        return Step(title, [*command.split(), run, *arguments, *flags], partial(function, run, *arguments, **settings))

    yield step("`status`", "status")
    again = ["mine", *manifest.inputs, "--out", run]
    yield Step("`mine`, with nothing new", again, partial(trackmine.mine, manifest.inputs, run))
    yield step("`query`, boxes by category", "query", CATEGORIES)
    yield step("`cluster --no-suggest-names`", "cluster", suggest_names=False)
    if models:
        yield step("`cluster`, suggesting names", "cluster")
        yield step("`search`, the first, which indexes", "search", "pole")
        yield step("`search`, a word", "search", "window")
        yield step("`search`, a new phrase", "search", f"a red sign number {time.time_ns() % 9973}")
    yield step("`query`, the rare finds", "query", RARE_FINDS)
    yield step("`similar`", "similar", track)
    sheet = ["show", run, "--out", out / "sheet.png"]
    yield Step("`show`", sheet, partial(trackmine.show, run))
    yield step("`name`, a cluster", "name", "thing", cluster=0)
    yield step("`name`, another", "name", "other", cluster=1)
    yield Step("`name --suggest`", ["name", run, "--suggest"], partial(trackmine.suggest_names, run))
    yield Step("`name --rename`", ["name", run, "b", "--rename", "other"], partial(trackmine.rename, run, "other", "b"))
    follow = ["follow", run, "b", "--sequence", sequence, "--frame", frame, "--box", ",".join(map(str, box))]
    yield Step("`follow`", follow, partial(trackmine.follow, run, "b", frame, box, sequence=sequence))
    approve = ["name", run, "b", "--approve", sequence, frame]
    yield Step("`name --approve`", approve, partial(trackmine.approve, run, "b", sequence, frame))
    yield step("`evaluate clusters`", "evaluate clusters")
    yield step("`export`, COCO", "export", out=out / "coco", split="none", complete=False)
    yield step("`export`, MOT labels", "export", out=out / "mot", format="mot", images=False, complete=False)
    yield step("`evaluate tracks`", "evaluate tracks", labels=out / "mot", sequence=sequence)
    yield step("`evaluate detections`", "evaluate detections", labels=out / "coco")
    yield step("`import-labels`, unchanged", "import-labels", labels)
    yield step("`report`", "report")
    yield Step("`review`, to its first page", ["review", run], partial(first_page, run))
    yield Step("`name --undo`", ["name", run, "--undo"], partial(trackmine.undo, run))
    if models:
        model, boxes = out / "model", out / "boxes.parquet"
        yield step("`train --detector compact`", "train", out=model, detector="compact")
        detect = ["detect", model, *manifest.inputs, "--out", boxes]
        yield Step("`detect`, with that model", detect, partial(trackmine.detect, model, manifest.inputs, boxes))
        tracking = partial(trackmine.detect, model, manifest.inputs, out / "ids.parquet", track=True)
        yield Step("`detect --track`", [*detect[:-1], out / "ids.parquet", "--track"], tracking)
        yield step("`autolabel`, with that model", "autolabel", model=model)
        yield step("`export --masks`", "export", out=out / "masks", split="none", complete=False, masks=True)
        for sequence_file in run.glob("embeddings/*.parquet"):
            if sequence_file.stem != "empty":
                sequence_file.unlink()
        yield step("`embed`", "embed")
    yield step("`forget`", "forget", sequence)


def first_page(run: Path) -> None:
    with trackmine.review(run) as url:
        fetch(url)


def fetch(url: str) -> None:
    with closing(urllib.request.urlopen(url)) as page:
        page.read()


def in_shell(step: Step) -> None:
    command = [sys.executable, "-m", "trackmine", *map(str, step.words)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        if step.words[0] == "review":
            fetch(process.stdout.readline().split()[-1])
            process.terminate()
        process.stdout.read()
        if process.wait() > 0:
            sys.exit(f"failed: {command}")


def cpu_seconds(work: Callable[[], object]) -> float:
    """Count this process's time and that of the children that have ended."""
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def measure(source: Path, shell: bool, arguments: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        run = Path(shutil.copytree(source, Path(scratch, "run"), copy_function=os.link))
        return {
            step.title: cpu_seconds(partial(in_shell, step) if shell else step.call)
            for step in steps(run, arguments.models)
            if any(word in step.title for word in arguments.only or [""])
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs=2, type=Path, metavar="RUN")
    parser.add_argument("--models", action="store_true")
    parser.add_argument("--only", action="append", metavar="WORD", help="Only the rows whose title has this word.")
    arguments = parser.parse_args()
    runs = [run.resolve() for run in arguments.runs]
    for run in runs:
        print(run.name, trackmine.status(run).statistics)
    for name in trackmine.__all__:
        getattr(trackmine, name)
    columns = [measure(run, shell, arguments) for shell in (True, False) for run in runs]
    print("| | shell, small | shell, large | Python, small | Python, large |\n|---|---|---|---|---|")
    for title in columns[0]:
        print(f"| {title} |", *(f"{column[title]:.1f} |" for column in columns))


if __name__ == "__main__":
    main()

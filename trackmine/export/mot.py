"""MOTChallenge's format. Frames and pixels count from 1."""

from itertools import groupby

from trackmine.export.dataset import Annotation, Dataset, Picture


class Mot:
    consecutive = True
    marks_doubt = True

    def image_path(self, picture: Picture) -> str:
        return f"{picture.split}/{picture.slug}/img1/{picture.place + 1:06}.jpg"

    def label_paths(self, dataset: Dataset) -> list[str]:
        files = ("seqinfo.ini", "gt/gt.txt", "gt/labels.txt")
        own = [f"{split}/{slug}/{file}" for split, slug in dataset.clips() for file in files]
        return own + [f"seqmaps/{split}.txt" for split in dataset.splits]

    def write_labels(self, dataset: Dataset) -> None:
        class_ids = {name: number for number, name in enumerate(dataset.classes, 1)}
        clips = dataset.clips()
        for (split, slug), frames in groupby(dataset.annotated(), lambda frame: (frame[0].split, frame[0].slug)):
            lines = (_line(picture, box, class_ids[box.category]) for picture, boxes in frames for box in boxes)
            dataset.write_lines(f"{split}/{slug}/gt/gt.txt", lines)
            dataset.write_lines(f"{split}/{slug}/gt/labels.txt", dataset.classes)
            dataset.write_lines(f"{split}/{slug}/seqinfo.ini", _description(clips[split, slug]))
        for split in dataset.splits:
            dataset.write_lines(f"seqmaps/{split}.txt", ["name", *(slug for side, slug in clips if side == split)])


def _line(picture: Picture, box: Annotation, class_id: int) -> str:
    """A 0 after the box tells an evaluation to leave it out."""
    where = f"{box.x1 + 1:.2f},{box.y1 + 1:.2f},{box.x2 - box.x1:.2f},{box.y2 - box.y1:.2f}"
    return f"{picture.place + 1},{box.number},{where},{int(not box.doubtful)},{class_id},1"


def _description(pictures: list[Picture]) -> list[str]:
    first, last = pictures[0], pictures[-1]
    rate = (len(pictures) - 1) / (last.time - first.time) if pictures[1:] else 1
    return [
        "[Sequence]",
        f"name={first.slug}",
        "imDir=img1",
        f"frameRate={max(round(rate), 1)}",
        f"seqLength={len(pictures)}",
        f"imWidth={first.width}",
        f"imHeight={first.height}",
        "imExt=.jpg",
    ]

"""The COCO weights of detectron2's model zoo, which come only as a pickle."""

import hashlib
import io
import logging
import pickle
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from trackmine.detectors.faster_rcnn import TENSOR_FILE
from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.inference.cache import cache_folder

_MD5_PREFIX = "280758"  # the only checksum that the zoo publishes
ZOO_FILE = f"model_final_{_MD5_PREFIX}.pkl"
_URL = f"https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/faster_rcnn_R_50_FPN_3x/137849458/{ZOO_FILE}"
_TIMEOUT_SECONDS = 60

COCO_CLASSES = [
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant",
    "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard",
    "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange", "broccoli",
    "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed", "dining table", "toilet",
    "tv", "laptop", "mouse", "remote", "keyboard", "cell phone", "microwave", "oven", "toaster", "sink",
    "refrigerator", "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
]  # fmt: skip


class _ArraysOnly(pickle.Unpickler):
    """A checksum so short can be forged, so the pickle may also build nothing but arrays."""

    _ALLOWED = {
        ("collections", "OrderedDict"),
        ("_codecs", "encode"),
        ("numpy", "dtype"),
        ("numpy", "ndarray"),
        ("numpy._core.multiarray", "_reconstruct"),
    }

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in self._ALLOWED:
            raise TrackmineError(f"{ZOO_FILE} holds {module}.{name}, so it is not the zoo's file; download it again")
        return super().find_class(module, name)


def convert_zoo_weights(file: Path | None, folder: Path) -> None:
    """Write the zoo's Faster R-CNN R50-FPN as safetensors, from the user's copy or else a downloaded one."""
    file = file or _downloaded()
    content = file.read_bytes()
    if not hashlib.md5(content, usedforsecurity=False).hexdigest().startswith(_MD5_PREFIX):
        raise TrackmineError(f"{file} does not have the zoo's checksum; delete it and download it again")
    tensors = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()["model"]
    save_file({name: np.ascontiguousarray(array) for name, array in tensors.items()}, folder / TENSOR_FILE)


def _downloaded() -> Path:
    if not (file := cache_folder() / ZOO_FILE).exists():
        logging.getLogger(__name__).info("Downloading %s", _URL)
        try:
            with urllib.request.urlopen(_URL, timeout=_TIMEOUT_SECONDS) as response:
                Location.of(file).write_bytes(response.read())
        except OSError as error:
            raise TrackmineError(
                f"cannot download {_URL} ({error}); give a copy of it as --weights, or start from ImageNet with "
                "--weights resnet50"
            ) from None
    return file

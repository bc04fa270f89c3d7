import hashlib
import pickle
from collections import OrderedDict
from fractions import Fraction

import numpy as np
import pytest
from safetensors.numpy import load_file

from trackmine.detectors.faster_rcnn import zoo
from trackmine.detectors.registry import find_trainer
from trackmine.errors import TrackmineError
from trackmine.schemas.settings.training import TrainingSettings


def start_from(weights):
    return find_trainer("faster-rcnn").start(TrainingSettings(weights=weights), [])


def zoo_file(folder, value, monkeypatch=None):
    (file := folder / zoo.ZOO_FILE).write_bytes(pickle.dumps({"model": OrderedDict(w=value), "__author__": ""}, 2))
    if monkeypatch:
        monkeypatch.setattr(zoo, "_MD5_PREFIX", hashlib.md5(file.read_bytes()).hexdigest()[:6])
    return str(file)


def test_the_zoos_arrays_become_safetensors(tmp_path, monkeypatch):
    start = start_from(zoo_file(tmp_path, np.eye(3), monkeypatch))
    start.copy_to(tmp_path)
    assert (load_file(tmp_path / "model.safetensors")["w"] == np.eye(3)).all()
    assert len(set(start.classes)) == 80


def test_no_other_pickle_is_read(tmp_path, monkeypatch):
    (tmp_path / "mine.pkl").touch()
    with pytest.raises(TrackmineError, match="No pickle is read"):
        start_from(str(tmp_path / "mine.pkl"))
    with pytest.raises(TrackmineError, match="checksum"):
        start_from(zoo_file(tmp_path, np.eye(3))).copy_to(tmp_path)
    with pytest.raises(TrackmineError, match="not the zoo's file"):
        start_from(zoo_file(tmp_path, Fraction(1), monkeypatch)).copy_to(tmp_path)

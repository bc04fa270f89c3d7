"""Choosing GPUs, with stand-ins for what torch reports of them."""

import warnings

import pytest
import torch

from trackmine.errors import TrackmineError
from trackmine.inference import devices as module
from trackmine.inference.devices import devices

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
V100, L4, FUTURE = (7, 0), (8, 9), (14, 0)


@pytest.fixture
def cards(monkeypatch, caplog):
    present = []
    caplog.set_level("INFO", "trackmine")
    monkeypatch.setattr(module, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    for name, stand_in in {
        "is_available": lambda: bool(present),
        "device_count": present.__len__,
        "get_device_capability": present.__getitem__,
        "get_device_name": lambda index: "a card",
        "get_arch_list": lambda: CUDA_13,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    module._survey.cache_clear()
    yield present
    module._survey.cache_clear()


def test_only_cards_that_torch_has_kernels_for_are_taken(cards):
    cards += [V100, L4, FUTURE]
    assert devices("auto") == devices("cuda") == ["cuda:1", "cuda:2"]
    with pytest.raises(TrackmineError, match=r"no kernels for cuda:0 .*7\.0"):
        devices("cuda:0")


def test_auto_falls_back_to_the_cpu_and_says_why(cards, caplog):
    cards.append(V100)
    assert devices("auto") == ["cpu"] and "no kernels" in caplog.text


def test_an_old_driver_is_named(cards, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("The driver is too old", stacklevel=1))
    with pytest.raises(TrackmineError, match="driver is too old"):
        devices("cuda")


def test_asking_for_a_gpu_that_is_not_there_says_so(cards):
    with pytest.raises(TrackmineError, match="sees 0 CUDA devices"):
        devices("cuda")

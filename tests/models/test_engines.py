"""Each way of running a network agrees with the others, and with `transformers` itself."""

import numpy as np
import pytest

from tests.scenes import SETTINGS
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import iou_matrix
from trackmine.inference.engine import Engine, devices, has_bf16
from trackmine.inference.weights import find_weights
from trackmine.mining.oracle import Oracle
from trackmine.models.embedder import load_embedder
from trackmine.models.proposer import Segmenter
from trackmine.schemas.settings.mining import MiningSettings

FP32 = Engine(reduced_precision=False, threads=2)
BOLLARD = np.array([[186.0, 97, 254, 272]])
NO_GPU = devices("auto") == ["cpu"]

engines = pytest.mark.parametrize(
    "engine",
    [
        pytest.param(Engine(threads=2), id="bf16", marks=pytest.mark.skipif(not has_bf16(), reason="no bf16")),
        pytest.param(Engine("cpu:0", reduced_precision=False), id="the GPU's code on a processor"),
        pytest.param(Engine("cuda:0"), id="gpu", marks=pytest.mark.skipif(NO_GPU, reason="no GPU")),
    ],
)


def answers(engine, street):
    pictures = [street[160], street[230]]
    found = Oracle(find_weights(SETTINGS.oracle), engine, MiningSettings(oracle_pixels=640 * 272))(pictures)
    encoded = Segmenter(find_weights(SETTINGS.proposer), engine)(pictures)[1]
    (mask,) = encoded.in_boxes(BOLLARD, [(60, 172)])
    return found, mask, load_embedder(find_weights(SETTINGS.embedder), engine)(pictures), encoded.embedding(0)


@pytest.fixture(scope="module")
def exact(street):
    return answers(FP32, street)


@engines
def test_an_engine_gives_what_fp32_gives(engine, exact, street):
    found, mask, vectors, _ = answers(engine, street)
    for ours, reference in zip(found, exact[0], strict=True):
        sure = reference[reference.scores > 0.95]
        assert len(sure.boxes) and iou_matrix(sure.boxes, ours[ours.scores > 0.85].boxes).max(1).min() > 0.85
    assert (mask == exact[1]).mean() > 0.95
    assert np.vecdot(vectors, exact[2]).min() > 0.99


def test_the_oracle_gives_what_transformers_gives(exact, street):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    weights = find_weights(SETTINGS.oracle)
    processor = AutoImageProcessor.from_pretrained(weights.folder)
    output = weights.load(AutoModelForObjectDetection)(**processor(street[160], do_resize=False, return_tensors="pt"))
    (stock,) = processor.post_process_object_detection(output, 0.5, [(272, 640)])
    ours = exact[0][0][exact[0][0].scores > 0.5]
    assert ours.scores == pytest.approx(stock["scores"].numpy(), abs=0.01)
    assert ours.boxes == pytest.approx(np.clip(stock["boxes"].numpy(), 0, (640, 272, 640, 272)), abs=0.5)


def test_the_segmenter_encodes_as_sam_does_and_outlines_the_bollard(exact, street):
    import torch
    from transformers import Sam2Model

    sam = find_weights(SETTINGS.proposer).load(Sam2Model)
    padded = np.pad(street[230], ((0, 16), (0, 0), (0, 0)), "edge")
    pixels = torch.tensor((padded / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float().permute(2, 0, 1)
    stock = sam.vision_encoder(pixels[None]).fpn_hidden_states[-1][0].permute(1, 2, 0)
    stock = stock + sam.no_memory_embedding + sam.prompt_encoder.no_mask_embed.weight
    assert np.abs(exact[3] - stock.numpy()).max() < 0.01
    assert exact[1][20:150, 15:38].all() and not exact[1][:5, :5].any()


def test_a_class_that_the_oracle_lacks_cannot_be_hidden():
    with pytest.raises(TrackmineError, match="no class 'cars'; the nearest are car"):
        Oracle(find_weights(SETTINGS.oracle), FP32, MiningSettings(hide_class=("cars",)))


@pytest.mark.skipif(not NO_GPU, reason="there is a GPU")
def test_asking_for_a_gpu_that_is_not_there_says_so():
    with pytest.raises(TrackmineError, match="sees 0 CUDA devices"):
        devices("cuda")

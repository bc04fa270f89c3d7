"""Each way of running a network agrees with the others, and with `transformers` itself."""

import subprocess
import sys

import numpy as np
import pytest

from tests.scenes import SETTINGS
from trackmine.errors import TrackmineError
from trackmine.geometry.boxes import iou_matrix
from trackmine.inference.engine import Engine, devices, has_bf16
from trackmine.inference.weights import fetch_weights
from trackmine.mining.oracle import Oracle
from trackmine.models.embedder import Embedder, fetch_embedder
from trackmine.models.proposer import WINDOW, Segmenter
from trackmine.schemas.settings.mining import MiningSettings

FP32 = Engine(reduced_precision=False, threads=2)
BOLLARD = np.array([[186.0, 97, 254, 272]])
NO_GPU = devices("auto") == ["cpu"]

engines = pytest.mark.parametrize(
    "engine",
    [
        pytest.param(Engine(threads=2), id="bf16", marks=pytest.mark.skipif(not has_bf16(), reason="no bf16")),
        pytest.param(Engine(threads=2, int8=True), id="int8"),
        pytest.param(Engine("cpu:0", reduced_precision=False), id="the GPU's code on the CPU"),
        pytest.param(Engine("cuda:0"), id="gpu", marks=pytest.mark.skipif(NO_GPU, reason="no GPU")),
    ],
)


def outputs(engine, street):
    pictures = [street[160], street[230]]
    found = Oracle(fetch_weights(SETTINGS.oracle), engine, MiningSettings(oracle_pixels=640 * 272))(pictures)
    encoded = Segmenter(fetch_weights(SETTINGS.proposer), engine)(pictures)[1]
    (mask,) = encoded.in_boxes(BOLLARD, [(60, 172)])
    return found, mask, Embedder(fetch_embedder(SETTINGS.embedder), engine)(pictures), encoded.embedding(0)


@pytest.fixture(scope="module")
def exact(street):
    return outputs(FP32, street)


@engines
def test_an_engine_gives_what_fp32_gives(engine, exact, street):
    found, mask, vectors, embedding = outputs(engine, street)
    assert np.linalg.norm(embedding - exact[3]) < (0.12 if engine.int8 else 0.05) * np.linalg.norm(exact[3])
    for ours, reference in zip(found, exact[0], strict=True):
        sure = reference[reference.scores > 0.95]
        assert len(sure.boxes) and iou_matrix(sure.boxes, ours[ours.scores > 0.85].boxes).max(1).min() > 0.85
    assert (mask == exact[1]).mean() > 0.95
    assert np.vecdot(vectors, exact[2]).min() > (0.98 if engine.int8 else 0.99)


def test_no_default_model_falls_back_to_torch(street, monkeypatch):
    monkeypatch.setattr("trackmine.inference.engine._on_torch", lambda graph, *_: pytest.fail(graph))
    assert outputs(FP32, street)[2].shape == (2, 384)


def test_the_oracle_gives_what_transformers_gives(exact, street):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    weights = fetch_weights(SETTINGS.oracle)
    processor = AutoImageProcessor.from_pretrained(weights.folder)
    output = weights.load(AutoModelForObjectDetection)(**processor(street[160], do_resize=False, return_tensors="pt"))
    (stock,) = processor.post_process_object_detection(output, 0.5, [(272, 640)])
    ours = exact[0][0][exact[0][0].scores > 0.5]
    assert ours.scores == pytest.approx(stock["scores"].numpy(), abs=0.01)
    assert ours.boxes == pytest.approx(np.clip(stock["boxes"].numpy(), 0, (640, 272, 640, 272)), abs=0.5)


def test_the_segmenter_encodes_as_sam_does_and_outlines_the_bollard(exact, street):
    import torch
    from transformers import Sam2Model

    sam = fetch_weights(SETTINGS.proposer).load(Sam2Model)
    padded = np.pad(street[230], ((0, 16), (0, 0), (0, 0)), "edge")
    pixels = torch.tensor((padded / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float().permute(2, 0, 1)
    stock = sam.vision_encoder(pixels[None]).fpn_hidden_states[-1][0].permute(1, 2, 0)
    stock = stock + sam.no_memory_embedding + sam.prompt_encoder.no_mask_embed.weight
    assert np.abs(exact[3] - stock.numpy()).max() < 0.01
    assert exact[1][20:150, 15:38].all() and not exact[1][:5, :5].any()


def test_the_window_decoder_gives_what_sams_own_decoder_gives(street):
    """On an image that is one window, so that both see the same features."""
    import torch
    from transformers import Sam2Model

    weights, side = fetch_weights(SETTINGS.proposer), 16 * WINDOW
    image, sam = street[230][80 : 80 + side, 130 : 130 + side], weights.load(Sam2Model)
    pixels = torch.tensor((image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float().permute(2, 0, 1)
    fine, middle, embedding = sam.vision_encoder(pixels[None]).fpn_hidden_states
    sam.mask_decoder.dynamic_multimask_via_stability = False

    def stock(prompt, multimask):
        return sam.mask_decoder(
            image_embeddings=embedding + sam.no_memory_embedding.view(1, -1, 1, 1),
            image_positional_embeddings=sam.get_image_wide_positional_embeddings()[:, :, :WINDOW, :WINDOW],
            sparse_prompt_embeddings=sam.prompt_encoder(*prompt, None)[0],
            dense_prompt_embeddings=sam.prompt_encoder.no_mask_embed.weight.view(1, -1, 1, 1),
            multimask_output=multimask,
            high_resolution_features=[sam.mask_decoder.conv_s0(fine), sam.mask_decoder.conv_s1(middle)],
        )[:2]

    (encoded,) = Segmenter(weights, FP32)([image])
    point, box = np.array([[90.0, 100]]), np.array([[56.0, 17, 124, 190]])
    padded = torch.tensor([[[[90.0, 100], [0, 0]]]]), torch.tensor([[[1, -1]]])  # as long as a box's prompt
    for ours, prompt in [
        (encoded.at_points(point), (*padded, None)),
        (encoded.at_boxes(box), (None, None, torch.tensor(box).float()[None])),
    ]:
        logits, quality = (
            torch.cat(both, 2)[0].numpy() for both in zip(stock(prompt, False), stock(prompt, True), strict=True)
        )
        assert 0.02 < (logits[0, 0] > 0).mean() < 0.9
        assert np.abs(ours.logits - logits).max() < 0.02 and np.abs(ours.quality - quality).max() < 0.001


def test_a_class_that_the_oracle_lacks_cannot_be_hidden():
    with pytest.raises(TrackmineError, match="no class 'cars'; the nearest are car"):
        Oracle(fetch_weights(SETTINGS.oracle), FP32, MiningSettings(hide_class=("cars",)))


def test_ctrl_c_is_still_caught_after_networks_are_dropped_in_the_order_of_their_making():
    script = f"""
import gc, signal, numpy as np
from trackmine.inference.engine import Engine
from trackmine.models.embedder import Embedder, fetch_embedder
embedders = [Embedder(fetch_embedder({SETTINGS.embedder!r}), Engine()) for _ in range(2)]
[embedder([np.zeros((8, 8, 3), np.uint8)]) for embedder in embedders]
while embedders:
    del embedders[0]
    gc.collect()
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("caught")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "caught\n"

"""Training Faster R-CNN on a job's bundle."""

import copy

import torch
from detectron2.utils.events import EventStorage
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from trackmine.detectors.faster_rcnn.files import DESCRIPTION_FILE, TENSOR_FILE
from trackmine.detectors.faster_rcnn.losses import Target, box_head_loss
from trackmine.detectors.faster_rcnn.network import FasterRcnn
from trackmine.training.runtime.job_folder import JobFolder, write_json
from trackmine.training.runtime.mosaics import whole
from trackmine.training.runtime.optimising import choose_device, optimise, reduced_precision
from trackmine.training.runtime.predictions import Prediction
from trackmine.training.runtime.repeat_factors import draw_chances, with_mosaics

# Times the learning rate. A trained layer moves little, and one that starts from nothing much.
_TRAINED_RATE, _FRESH_RATE = 0.2, 10.0


def train(job: JobFolder) -> None:
    spec = job.specification
    device = choose_device(spec.device)
    torch.manual_seed(spec.seed)
    model = FasterRcnn(spec.start, spec.classes, device, reduced_precision(device, spec.precision))
    model.start_from(load_file(job.start / TENSOR_FILE), spec)
    network, heads = model.network, model.network.roi_heads
    head_before = copy.deepcopy(nn.Sequential(heads.box_head, heads.box_predictor)) if spec.known else None
    if spec.known and all(example.from_run for example in job.examples):
        network.backbone.requires_grad_(False)  # with no image of the other classes, nothing else would keep them
    views = [whole(each, job.images) for each in (*job.examples, *(example.mirror() for example in job.examples))]
    chances = draw_chances([view.labels for view in views])
    views, chances = with_mosaics(views, chances, job, draws_each=1)

    def loss_of(index: int) -> Tensor:
        image = views[index].pixels(job.images)
        target = Target(views[index].labels, torch.tensor(image.shape[1::-1] * 2, device=device), spec)
        images, pyramid = model.features(image)
        with EventStorage():
            [proposed], losses = network.proposal_generator(images, pyramid, [target])
        return sum(losses.values()) + box_head_loss(heads, head_before, pyramid, proposed.proposal_boxes.tensor, target)

    def test() -> list[list[Prediction]]:
        by_image = {example.image: example for example in job.examples}
        found: list[list[Prediction]] = []
        network.eval()
        for image in spec.tested:
            job.report("Testing frames", len(found), len(spec.tested))
            found.append(model.find(whole(by_image[image], job.images).pixels(job.images)))
        return found

    before = test() if spec.known else [[] for _ in spec.tested]
    fresh = (
        {*heads.box_predictor.parameters()}
        if spec.known
        else {*network.parameters()} - {*network.backbone.bottom_up.parameters()}
    )
    learning = [parameter for parameter in network.train().parameters() if parameter.requires_grad]
    groups = [
        ([parameter for parameter in learning if parameter not in fresh], _TRAINED_RATE),
        ([parameter for parameter in learning if parameter in fresh], 1 if spec.known else _FRESH_RATE),
    ]
    optimise(job, "Training steps", spec.steps, groups, chances, lambda drawn: (loss_of(i) / len(drawn) for i in drawn))
    write_json(job.predictions, dict(zip(spec.tested, zip(before, test(), strict=True), strict=True)))
    job.model.mkdir(exist_ok=True)
    save_file(
        {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}, job.model / TENSOR_FILE
    )
    write_json(job.model / DESCRIPTION_FILE, {"architecture": spec.start, "classes": spec.classes, "sides": spec.sides})

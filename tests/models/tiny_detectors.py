"""Detectors of each `transformers` family, a few layers deep and with random weights."""

import torch
import transformers as hf

CLASSES = {0: "person", 1: "car", 2: "truck"}
_STAGES = ["stage2", "stage3", "stage4"]
_RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4, "layer_type": "basic"}
_TRANSFORMER = {
    "d_model": 32,
    "num_queries": 12,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "id2label": CLASSES,
}
_HYBRID = {"encoder_in_channels": [16, 24, 32], "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}


def _real_time(config, backbone):
    processor = hf.RTDetrImageProcessor(size={"height": 128, "width": 160})
    return config(backbone_config=backbone, **_TRANSFORMER, **_HYBRID), processor


def _resnet():
    return hf.RTDetrResNetConfig(**_RESNET, out_features=_STAGES)


def _hgnet():
    return hf.HGNetV2Config(
        stem_channels=[3, 8, 8],
        stage_in_channels=[8, 8, 16, 24],
        stage_mid_channels=[8] * 4,
        stage_out_channels=[8, 16, 24, 32],
        hidden_sizes=[8, 16, 24, 32],
        stage_num_blocks=[1] * 4,
        stage_numb_of_layers=[1] * 4,
        out_features=_STAGES,
    )


def _any_size(config, processor, stages):
    return config(backbone_config=hf.ResNetConfig(**_RESNET, out_features=stages), **_TRANSFORMER), processor()


FAMILIES = {
    "rt_detr": lambda: _real_time(hf.RTDetrConfig, _resnet()),
    "rt_detr_v2": lambda: _real_time(hf.RTDetrV2Config, _resnet()),
    "d_fine": lambda: _real_time(hf.DFineConfig, _hgnet()),
    "deformable_detr": lambda: _any_size(hf.DeformableDetrConfig, hf.DeformableDetrImageProcessor, _STAGES),
    "conditional_detr": lambda: _any_size(hf.ConditionalDetrConfig, hf.ConditionalDetrImageProcessor, ["stage4"]),
    "detr": lambda: _any_size(hf.DetrConfig, hf.DetrImageProcessor, ["stage4"]),
}


def save_tiny(family, folder):
    """Gives the model and its processor. The stock initialisation zeroes layers, which would hide their faults."""
    torch.manual_seed(0)
    config, processor = FAMILIES[family]()
    model = hf.AutoModelForObjectDetection.from_config(config).eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif name.endswith("weight"):
            tensor.fill_(1)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor

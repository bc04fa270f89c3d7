"""SAM 2, arranged so that a prompt is decoded on a small window of the image's features.

Both halves keep everything about one 16-pixel cell together: its embedding, then its 2×2 and 4×4 finer features.
A window is then one slice, and the decoder's transposed convolutions are plain matrix products.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, layer_norm
from transformers import Sam2Model

from trackmine.inference.pixels import ExampleInputs, Normalise, example_images
from trackmine.inference.weights import Weights
from trackmine.models.hiera import TiledBlock, linear, tiled

CELL = 16
EMBEDDING, MIDDLE, FINE = 256, 64, 32  # channels at strides 16, 8 and 4


class CellEncoder(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.normalise = Normalise(weights)
        self.sam = weights.load(Sam2Model)
        neck, decoder = self.sam.vision_encoder.neck, self.sam.mask_decoder
        self.blocks = nn.ModuleList(map(TiledBlock, self.sam.vision_encoder.backbone.blocks))
        self.coarse, self.lateral = (linear(each.weight.flatten(1), each.bias) for each in neck.convs[:2])
        self.middle = _chained(neck.convs[2], decoder.conv_s1)
        self.fine = _chained(neck.convs[3], decoder.conv_s0)

    def example(self) -> ExampleInputs:
        return (example_images(384, 640).reshape(2, 12, 32, 20, 32, 3),), [(0, 1, 3)]

    def forward(self, tiles: Tensor) -> tuple[Tensor]:
        """(batch, rows, columns, 1024), from images viewed as (batch, height / 32, 32, width / 32, 32, 3)."""
        backbone, stages = self.sam.vision_encoder.backbone, []
        hidden = backbone.patch_embed(self.normalise(tiles.flatten(3, 4).flatten(1, 2)))
        hidden = tiled(hidden) + tiled(self._positions(*hidden.shape[1:3])[None])
        for index, block in enumerate(self.blocks):
            hidden = block(hidden)
            if index in backbone.stage_ends:
                stages.append(hidden)
        constant = self.sam.no_memory_embedding + self.sam.prompt_encoder.no_mask_embed.weight
        parts = (
            self.lateral(stages[2]) + (self.coarse(stages[3]) + constant),
            self.middle(stages[1]),
            self.fine(stages[0]),
        )
        cells = torch.cat([part.reshape(*hidden.shape[:3], 4, -1) for part in parts], -1)
        return (_unfold(cells.flatten(3)),)

    def _positions(self, rows: int, columns: int) -> Tensor:
        """The backbone's position embedding, stretched one axis at a time, which compiles seconds faster."""
        backbone = self.sam.vision_encoder.backbone
        coarse, window = backbone.pos_embed[0], backbone.pos_embed_window[0].permute(1, 2, 0)
        side = coarse.shape[-1]
        identity = torch.eye(side, device=coarse.device)[None, None]
        down, across = (interpolate(identity, (length, side), mode="bicubic")[0, 0] for length in (rows, columns))
        stretched = across @ (down @ coarse.permute(1, 2, 0).flatten(1)).reshape(rows, side, -1)
        return stretched + window.repeat(rows // len(window), columns // len(window), 1)


class WindowDecoder(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        sam = weights.load(Sam2Model)
        self.prompts, self.decoder = sam.prompt_encoder, sam.mask_decoder
        self.positions = nn.Buffer(sam.get_image_wide_positional_embeddings())
        self.to_middle = _unfolding(self.decoder.upscale_conv1)
        self.to_fine = _unfolding(self.decoder.upscale_conv2)

    def example(self) -> ExampleInputs:
        windows = torch.zeros(2, 12, 12, EMBEDDING + 4 * MIDDLE + 16 * FINE)
        return (windows, torch.zeros(2, 2, 2), torch.ones(2, 2, dtype=torch.int32)), [(0, 1, 2), (0,), (0,)]

    def forward(self, windows: Tensor, points: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Four masks for each prompt, as logits at stride 4, the IoU that the model expects of each, and their tokens.

        A prompt is two points in the window's pixels, of SAM's kinds: 1 on the object, 2 and 3 box corners, -1 none.
        """
        decoder, (batch, rows, columns, _) = self.decoder, windows.shape
        embedding, middle, fine = windows.split([EMBEDDING, 4 * MIDDLE, 16 * FINE], -1)
        outputs = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
        prompts, _ = self.prompts(points[:, None], kinds[:, None], None, None)
        tokens, cells = decoder.transformer(
            point_embeddings=torch.cat([outputs.expand(batch, 1, -1, -1), prompts], 2),
            image_embeddings=embedding.permute(0, 3, 1, 2),
            image_positional_embeddings=self.positions[:, :, :rows, :columns],
            attention_similarity=None,
        )
        norm = decoder.upscale_layer_norm
        pixels = (self.to_middle(cells[:, 0]) + middle.flatten(1, 2)).reshape(batch, -1, MIDDLE)
        pixels = gelu(layer_norm(pixels, (MIDDLE,), norm.weight, norm.bias, norm.eps))
        pixels = gelu(self.to_fine(pixels) + fine.reshape(batch, -1, 4 * FINE)).reshape(batch, -1, FINE)
        heads = decoder.output_hypernetworks_mlps
        filters = torch.stack([head(tokens[:, 0, 2 + index]) for index, head in enumerate(heads)], -1)
        logits = _unfold(_unfold((pixels @ filters).reshape(batch, rows, columns, -1)))
        return logits.permute(0, 3, 1, 2), decoder.iou_prediction_head(tokens[:, 0, 1]), tokens[:, 0, 1:6]


def _unfold(grid: Tensor) -> Tensor:
    batch, rows, columns, _ = grid.shape
    return grid.reshape(batch, rows, columns, 2, -1).transpose(2, 3).reshape(batch, 2 * rows, 2 * columns, -1)


def _chained(first: nn.Module, second: nn.Module) -> nn.Linear:
    """Two 1×1 convolutions as one product."""
    (inner, inner_bias), (outer, outer_bias) = first.parameters(), second.parameters()
    return linear(outer.flatten(1) @ inner.flatten(1), outer.flatten(1) @ inner_bias + outer_bias)


def _unfolding(convolution: nn.Module) -> nn.Linear:
    """A 2×2 transposed convolution as a product that gives the four new pixels side by side."""
    weight, bias = convolution.parameters()
    return linear(weight.permute(2, 3, 1, 0).flatten(0, 2), bias.repeat(4))

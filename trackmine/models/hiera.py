"""SAM 2's backbone, with its tokens kept in tiles of 32 pixels: (batch, rows, columns, tokens, channels).

Within a tile, each 2×2 block of tokens is consecutive, at every scale. Every window of attention is then a whole number
of tiles, and pooling joins neighbouring rows, so that hardly any time goes to rearranging them.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

TILE = 8  # tokens on a side, in the first stage


class TiledBlock(nn.Module):
    """Computes what one of Hiera's blocks does."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.heads, self.window, self.eps = block.attn.num_attention_heads, block.window_size, block.layer_norm1.eps
        weights, biases = (each.chunk(3) for each in _after_norm(block.layer_norm1, block.attn.qkv))
        self.query = linear(weights[0] * block.attn.scale, biases[0] * block.attn.scale)
        # The stock model pads a window with zeros before these layers. With their own biases taken out, padding after
        # them gives the same: a key's bias does not change a softmax, and a value's passes through it.
        _, key_bias, value_bias = block.attn.qkv.bias.chunk(3)
        self.key, self.value = linear(weights[1], biases[1] - key_bias), linear(weights[2], biases[2] - value_bias)
        self.join = linear(block.attn.proj.weight, block.attn.proj(value_bias))
        self.skip = linear(*_after_norm(block.layer_norm1, block.proj)) if block.query_stride else None
        self.mlp = nn.Sequential(
            linear(*_after_norm(block.layer_norm2, block.mlp.proj_in)), nn.GELU(), block.mlp.proj_out
        )

    def forward(self, tiles: Tensor) -> Tensor:
        normed = layer_norm(tiles, tiles.shape[-1:], eps=self.eps)
        query = self.query(normed)
        if self.skip:
            tiles, query = _pooled(self.skip(normed)), _pooled(query)
        side = self.window // math.isqrt(normed.shape[3])
        tiles = tiles + self.join(self._attend(query, self.key(normed), self.value(normed), side))
        return tiles + self.mlp(layer_norm(tiles, tiles.shape[-1:], eps=self.eps))

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, side: int) -> Tensor:
        """Attend within windows of so many tiles on a side, or with 0 over the whole image."""
        batch, rows, columns, count, channels = query.shape
        # Not -(-length // side), which OpenVINO gets wrong for an image of any size.
        down, across = ((length + side - 1) // side if side > 1 else length for length in (rows, columns))

        def windows(tiles: Tensor) -> Tensor:
            if side > 1:
                tiles = pad(tiles.flatten(3), (0, 0, 0, across * side - columns, 0, down * side - rows))
                tiles = tiles.reshape(batch * down, side, across, -1).transpose(1, 2)
            return tiles.reshape(batch * down * across if side else batch, -1, channels)

        # Heads join the batch: with four heads of four queries, OpenVINO's fused bf16 attention gives wrong results.
        query, value = (
            windows(each).unflatten(2, (self.heads, -1)).transpose(1, 2).flatten(0, 1) for each in (query, value)
        )
        # Only this order of axes has a fast transposition in bf16.
        key = windows(key)[:, None].permute(0, 3, 1, 2).reshape(query.shape[0], channels // self.heads, -1)
        attended = ((query @ key).softmax(-1) @ value).unflatten(0, (-1, self.heads)).transpose(1, 2)
        if side > 1:
            attended = attended.reshape(batch * down, across, side, -1).transpose(1, 2)
            attended = attended.reshape(batch, down * side, across * side, -1)[:, :rows, :columns]
        return attended.reshape(batch, rows, columns, count, channels)


def tiled(grid: Tensor) -> Tensor:
    """Put the first stage's (batch, rows, columns, channels) into tiles."""
    batch, rows, columns, channels = grid.shape
    tiles = grid.reshape(batch * (rows // TILE), TILE, columns // TILE, TILE * channels).transpose(1, 2)
    order = torch.arange(TILE**2, device=grid.device).reshape((2,) * 6).permute(0, 3, 1, 4, 2, 5).flatten()
    return tiles.reshape(batch, rows // TILE, columns // TILE, TILE**2, channels).index_select(3, order)


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0])
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer.requires_grad_(False)


def _after_norm(norm: nn.LayerNorm, layer: nn.Linear) -> tuple[Tensor, Tensor]:
    """Give a linear layer's weight and bias, with the scale and shift of the norm before it folded in."""
    return layer.weight * norm.weight, layer(norm.bias)


def _pooled(tiles: Tensor) -> Tensor:
    batch, rows, columns, count, channels = tiles.shape
    return tiles.reshape(-1, 4, channels).amax(1).reshape(batch, rows, columns, count // 4, channels)

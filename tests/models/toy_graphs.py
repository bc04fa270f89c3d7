"""Graphs that convert in a moment, or not at all."""

import torch
from safetensors.torch import load_file


class Scale(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.scale = torch.nn.Buffer(load_file(weights.folder / "model.safetensors")["scale"])

    def example(self):
        return (torch.zeros(2, 5, 64),), [(0, 1)]

    def forward(self, rows):
        return (rows * self.scale,)


class TakesLen(Scale):
    def forward(self, rows):
        return ((rows * self.scale).reshape(len(rows), len(rows[0]), -1),)


class Branches(Scale):
    def forward(self, rows):
        return (rows * self.scale if rows.sum() > 0 else rows,)


class SmallGpu(Scale):
    room, batches = 3, []

    def forward(self, rows):
        self.batches.append(len(rows))
        if len(rows) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().forward(rows)

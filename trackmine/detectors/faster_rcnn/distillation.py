"""The class loss of a box with no label, which keeps a detector from forgetting what it knew."""

import torch
from torch import Tensor


def hold_loss(logits: Tensor, before: Tensor, denied: Tensor, free: Tensor) -> Tensor:
    """For each box, the divergence from what the starting model said, less the classes that it is known not to be.

    `logits` and the probabilities `before` are (boxes, classes + 1), with "no object" last. `denied` is (boxes,
    classes). The `free` classes, unless denied, are pooled with "no object", so the loss cannot teach one of their
    objects as background.
    """
    pooled = torch.cat([free & ~denied, torch.ones_like(denied[:, :1])], 1)
    kept = before[:, :-1] * ~(free | denied)
    target = torch.cat([kept, (1 - kept.sum(1, keepdim=True)).clamp(min=0)], 1)
    log_chances = logits.float().log_softmax(1)
    nothing = log_chances.masked_fill(~pooled, -torch.inf).logsumexp(1, keepdim=True)
    return torch.nn.functional.kl_div(torch.cat([log_chances[:, :-1], nothing], 1), target, reduction="none").sum(1)

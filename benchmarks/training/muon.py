"""Muon, with the step size of "Muon is Scalable for LLM Training"."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_QUINTIC = (3.4445, -4.775, 2.0315)
_ROUNDS = 5


class Muon(torch.optim.AdamW):
    """In groups marked `orthogonal`, a weight steps along its Nesterov momentum with every singular value made about
    1. All other groups take AdamW's step. torch's own Muon takes no convolutions, and only iterates in bf16.
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        everything = self.param_groups
        for group in (group for group in everything if group.get("orthogonal")):
            momentum = group["betas"][0]
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not (state := self.state[weight]):
                    state.update(step=torch.zeros(()), mean=torch.zeros_like(weight))  # AdamW restores a `step`
                ahead = weight.grad.lerp(state["mean"].lerp_(weight.grad, 1 - momentum), momentum).flatten(1)
                size = 0.2 * max(ahead.shape) ** 0.5  # as long as a typical step of AdamW
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(orthogonalised(ahead).view(weight.shape), alpha=group["lr"] * size)
        self.param_groups = [group for group in everything if not group.get("orthogonal")]
        super().step()
        self.param_groups = everything


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iterations keep the singular vectors, and bring the singular values to between 0.7 and 1.2."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    (a, b, c), x = _QUINTIC, matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x

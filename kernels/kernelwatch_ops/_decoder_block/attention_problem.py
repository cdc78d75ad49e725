"""What every path of the attention is given, forwards and backwards."""

from typing import NamedTuple

import torch


class Problem(NamedTuple):
    """One call's checked arguments."""

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    cu_seqlens_q: torch.Tensor
    cu_seqlens_k: torch.Tensor
    max_seqlen_q: int
    max_seqlen_k: int
    scale: float

    @property
    def has_work(self) -> bool:
        return self.q.shape[0] > 0 and self.k.shape[0] > 0 and self.cu_seqlens_q.shape[0] > 1

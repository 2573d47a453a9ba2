import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from audiotag.training import muon


@given(st.integers(1, 24), st.integers(1, 24))
def test_orthogonalising_keeps_singular_vectors_and_evens_out_their_values(rows, columns):
    torch.manual_seed(rows * columns)
    left, values, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    matrix = left * torch.linspace(0.1, 1, len(values)) @ right
    found = left.T @ muon.orthogonalised(37 * matrix) @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-3, rtol=0)
    assert found.diag().min() > 0.6 and found.diag().max() < 1.25


@pytest.mark.parametrize("fast_bf16", [False, True])
def test_steps_equal_torchs_muon_for_kernels_and_adamw_for_the_rest(monkeypatch, fast_bf16):
    monkeypatch.setattr(muon, "has_fast_bf16", lambda _: fast_bf16)
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in ((12, 8, 3, 3), (12, 2, 3, 3), (5, 12))]
    ours = [start.clone() for start in starts]
    theirs = [starts[0].flatten(1).clone(), *(start.clone() for start in starts[1:])]
    shared = {"lr": 0.01, "weight_decay": 0.1}
    optimizers = [
        muon.Muon(ours, **shared),
        torch.optim.Muon(theirs[:1], **shared, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[1:], **shared),
    ]
    for _ in range(5):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.reshape(other.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours[1:], theirs[1:])
    error = (ours[0].flatten(1) - theirs[0]).norm() / (ours[0] - starts[0]).norm()
    assert error < 0.03  # torch's rounds to bf16

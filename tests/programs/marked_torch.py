"""A PyTorch test with a missing wait, and its repaired twin, for the pytest plugin to check."""

import pytest
import torch


@pytest.mark.weir
@pytest.mark.parametrize("ordered", [False, True], ids=["racy", "correct"])
def test_overlap(ordered):
    side, x = torch.cuda.Stream(), torch.zeros(1 << 16, device="cuda")
    torch.cuda.synchronize()
    x.add_(1)
    if ordered:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y = x * 2
    torch.cuda.synchronize()
    assert y.cpu().eq(2).all()

"""Patches, holes and filters."""

import pytest
import torch

from phaedra_ar.grid.holes import fill_holes, inpaint
from phaedra_ar.grid.patches import Patching, window_taper
from phaedra_ar.grid.spectra import filtered, filtered_by_products


@pytest.mark.parametrize("size", [(7,), (8, 10), (4, 5, 6)])
@pytest.mark.parametrize("wraps", [True, False])
def test_patches_join_to_the_field_that_was_cut(size, wraps):
    fields = torch.randn(2, 3, *size)
    for offset in (0, 1):
        patching = Patching(size, (wraps,) * len(size), (offset,) * len(size))
        assert torch.equal(patching.join(patching.cut(fields)), fields)


@pytest.mark.parametrize("size", [(8,), (8, 12), (4, 2, 6)])
def test_overlapping_windows_blend_to_the_field_that_they_show(size):
    rank, fields = len(size), torch.randn(2, 3, *size)
    patching = Patching(size, (True,) * rank, (1,) * rank)
    half, axes = patching.side // 2, tuple(range(2, 2 + rank))
    corners = torch.cartesian_prod(*[torch.tensor([half, -half])] * rank).view(-1, rank).tolist()
    windows = torch.stack([patching.cut(fields.roll(shift, axes)) for shift in corners], -3)
    windows = windows * window_taper(rank, fields.device)[:, None]
    torch.testing.assert_close(patching.blend(windows.unflatten(-3, [2] * rank)), fields)


@pytest.mark.parametrize(
    ("grid", "size"), [((9,), (9,)), ((6, 5), (6, 8)), ((4, 6), (7, 6)), ((3, 4, 5), (4, 4, 5))]
)
def test_matrix_products_filter_as_the_fft_does(grid, size, monkeypatch):
    monkeypatch.setattr("phaedra_ar.grid.spectra._LONGEST_BY_PRODUCTS", 0)
    torch.manual_seed(0)
    x, response = torch.randn(2, *grid, 3), torch.randn(*size[:-1], size[-1] // 2 + 1, 3, 2)
    torch.testing.assert_close(filtered_by_products(x, response, size), filtered(x, response, size))


def test_holes_are_filled_smoothly_and_known_points_stay():
    ramp = torch.linspace(0, 1, 32).expand(1, 1, 20, 32)
    holed = ramp.clone()
    holed[..., 6:12, 12:19] = torch.nan
    filled = fill_holes(holed, (False, False))
    assert torch.equal(filled[~holed.isnan()], ramp[~holed.isnan()])
    assert (filled - ramp).abs().max() < 0.08
    # A thin plate takes the shape of any cubic.
    assert (inpaint(holed**3, (False, False)) - ramp**3).abs().max() < 1e-3


@pytest.mark.parametrize("wraps", [True, False])
@pytest.mark.parametrize("holes", [0, 1, 2, 5])
def test_a_few_holes_are_closed_though_the_solver_converges_early(smooth, holes, wraps):
    truth = smooth(200, 1, 16, 16)
    holed = truth.clone()
    holed[..., 7, 3 : 3 + 2 * holes : 2] = torch.nan
    filled = bent = inpaint(holed, (wraps, wraps))
    for _ in range(2):
        bent = sum(bent.roll(shift, dim) for shift in (1, -1) for dim in (2, 3)) - 4 * bent
    # A thin plate has no bending force where it is free.
    assert (bent * holed.isnan()).abs().max() < 1e-3 and (filled - truth).abs().max() < 0.3

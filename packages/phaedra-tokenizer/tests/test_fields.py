"""Fields as users have them, through the bundled tokenizer."""

import numpy as np
import pytest
import torch

from phaedra_tokenizer import OutOfRangeWarning, PhaedraTokenizer, PhaedraTokens, TokenizerError


def error(tokenizer, field, **options):
    return abs(tokenizer.decode(tokenizer.encode(field, **options)).numpy() - field)


def same_ids(a, b):
    return torch.equal(a.morphology, b.morphology) and torch.equal(a.amplitude, b.amplitude)


@pytest.mark.parametrize(
    ("name", "grid", "limit"),
    [("compact-4x4", 16, 0.004), ("compact-8x8", 8, 0.03), ("compact-16x16", 4, 0.25)],
)
def test_bundled_tokenizers_restore_a_smooth_field(smooth, name, grid, limit):
    tokenizer = PhaedraTokenizer.from_pretrained(name)
    assert tokenizer.encode(smooth()).morphology.shape == (grid, grid)
    assert {n: s.size for n, s in tokenizer.streams.items()} == {
        "amplitude": 1024,
        "morphology": 8640,
    }
    assert error(tokenizer, smooth(), periodic=True).mean() < limit


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("size", [(121, 240), (33, 47), (3, 3), (1, 64), (64, 1), (1, 1), (4, 8)])
def test_any_size_comes_back_with_its_last_row(tokenizer, smooth, size, periodic):
    field = smooth(*size) if periodic else smooth(128, 240)[: size[0], : size[1]]
    errors = error(tokenizer, field, mean=0, std=1, periodic=periodic)
    assert errors.shape == size
    # A lone patch has no neighbours to outline it, so its 13 bits of shape are all there is.
    limit = 0.15 if size == (3, 3) else 0.06
    assert max(errors.mean(), errors[-1].mean(), errors[:, -1].mean()) < limit


@pytest.mark.parametrize(("offset", "scale"), [(1e5, 0.01), (0, 1e-8), (-3e12, 1e9)])
def test_units_do_not_matter(tokenizer, smooth, offset, scale):
    field = offset + scale * smooth()
    tokens = tokenizer.encode(field)
    assert float(tokens.std) == pytest.approx(scale, rel=1e-6)
    assert tokenizer.decode(tokens).dtype == torch.float64
    assert error(tokenizer, field).mean() < 0.005 * scale


def test_a_constant_is_exact_and_all_missing_stays_missing(tokenizer):
    fields = np.stack([np.full((9, 9), 0.1), np.full((9, 9), np.nan)])
    np.testing.assert_array_equal(tokenizer.decode(tokenizer.encode(fields)), fields)


@pytest.mark.parametrize("form", ["nan", "masked", "fill"])
def test_holes_come_back_and_cost_little(tokenizer, smooth, form):
    field, holes = smooth(), np.zeros((64, 64), bool)
    holes[10:31, 17:40] = holes[50, 5] = True
    given = {
        "nan": np.where(holes, np.nan, field),
        "masked": np.ma.array(field + 99 * holes, mask=holes),
        "fill": np.where(holes, 9.969209968386869e36, field),
    }[form]
    restored = tokenizer.decode(tokenizer.encode(given, 0, 1)).numpy()
    np.testing.assert_array_equal(np.isnan(restored), holes)
    assert (
        abs(restored - field)[~holes].mean() < 1.3 * error(tokenizer, field, mean=0, std=1).mean()
    )


def test_a_high_peak_is_kept_and_one_out_of_range_is_counted(tokenizer):
    x = np.arange(64) - 31
    bump = np.exp(-(x[:, None] ** 2 + x**2) / 50)
    assert error(tokenizer, 20 * bump, mean=0, std=1).max() < 1
    spike = np.zeros((16, 16))
    spike[4:12, 4:8] = 100
    with pytest.warns(OutOfRangeWarning, match="^2 patches"):
        assert tokenizer.decode(tokenizer.encode(spike, 0, 1)).isfinite().all()


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.astype(">f8"),
        lambda f: f[::-1].copy()[::-1],
        lambda f: np.broadcast_to(f, f.shape),
        lambda f: np.asfortranarray(f),
        lambda f: f.astype(np.int16),
        lambda f: f.astype(np.uint16),
        lambda f: f.astype(np.float16),
        lambda f: f.tolist(),
        lambda f: torch.tensor(f, requires_grad=True),
    ],
)
def test_the_arrays_layout_and_type_do_not_matter(tokenizer, smooth, convert):
    field = (100 * smooth(16, 16) + 500).round()
    assert same_ids(tokenizer.encode(convert(field)), tokenizer.encode(field))


def test_bools_are_zeros_and_ones(tokenizer, smooth):
    assert same_ids(tokenizer.encode(smooth() > 0), tokenizer.encode(1.0 * (smooth() > 0)))


def test_ids_do_not_depend_on_the_batch_or_the_mode(smooth):
    tokenizer, fields = (
        PhaedraTokenizer.from_pretrained("compact-4x4"),
        np.stack([smooth(seed=s) for s in range(3)]),
    )
    alone = tokenizer.encode(fields[1])
    assert torch.equal(tokenizer.encode(fields[None]).morphology[0, 1], alone.morphology)
    assert same_ids(tokenizer.train().encode(fields[1]), alone)
    with torch.autocast("cpu", torch.bfloat16):
        assert same_ids(tokenizer.encode(fields[1]), alone)
    assert not tokenizer.decode(alone).requires_grad


def test_a_cast_to_bfloat16_keeps_the_vocabulary(tokenizer, smooth):
    loaded = PhaedraTokenizer.from_pretrained("compact-4x4", dtype=torch.bfloat16)
    tokens = tokenizer.encode(smooth())
    assert loaded.fingerprint == loaded.to(torch.bfloat16).fingerprint == tokenizer.fingerprint
    assert same_ids(loaded.encode(smooth()), tokens)
    assert torch.equal(loaded.decode(tokens), tokenizer.decode(tokens))


def test_one_periodic_axis_rolls_and_the_other_does_not_leak(tokenizer, smooth):
    field = smooth(128, 64)
    tokens, rolled = (
        tokenizer.encode(f, 0, 1, (False, True)) for f in (field, np.roll(field, 4, 1))
    )
    assert (tokens.morphology.roll(1, 1) == rolled.morphology).float().mean() >= 0.999
    field[-4:] += 5
    assert torch.equal(
        tokenizer.encode(field, 0, 1, (False, True)).morphology[:8], tokens.morphology[:8]
    )


def test_distant_tokens_ignore_a_spike_and_a_crop(tokenizer, smooth):
    field = smooth(128, 128)
    far = tokenizer.encode(field, 0, 1).morphology[12:, 12:]
    field[:4, :4] = 30
    assert torch.equal(tokenizer.encode(field, 0, 1).morphology[12:, 12:], far)
    assert (
        tokenizer.encode(field[8:, 8:], 0, 1).morphology[10:, 10:] == far
    ).float().mean() >= 0.999


@pytest.mark.parametrize("periodic", [False, True])
def test_tiles_give_the_tokens_and_the_field_of_one_pass(smooth, periodic):
    tokenizer, field = PhaedraTokenizer.from_pretrained("compact-4x4"), smooth(201, 240)
    whole = tokenizer.encode(field, periodic=periodic)
    expected = tokenizer.decode(whole)
    tokenizer.codec.tile = 40
    assert (
        tokenizer.encode(field, periodic=periodic).morphology == whole.morphology
    ).float().mean() >= 0.999
    torch.testing.assert_close(tokenizer.decode(whole), expected, atol=1e-5, rtol=0)


def test_the_derivative_has_no_seams_at_patch_edges(tokenizer, smooth):
    field = smooth(128, 128)
    slopes = np.diff(tokenizer.decode(tokenizer.encode(field, periodic=True)).numpy() - field)
    across_edges, inside = (
        abs(slopes[:, 3::4]).mean(),
        abs(np.delete(slopes, np.s_[3::4], 1)).mean(),
    )
    assert across_edges < 2 * inside
    assert across_edges < 0.02 * abs(np.diff(field)).mean()


def test_bare_ids_decode_like_the_tokens_that_they_came_from(tokenizer, smooth):
    means, stds = np.reshape([1.0, 50], (2, 1, 1)), np.reshape([2.0, 9], (2, 1, 1))
    tokens = tokenizer.encode(np.float32(means + stds * smooth()), means, stds)
    bare = PhaedraTokens(
        morphology=tokens.morphology.numpy().astype("u2"),
        amplitude=tokens.amplitude,
        mean=means,
        std=stds,
    )
    assert torch.equal(tokenizer.decode(bare), tokenizer.decode(tokens))


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        (np.array([[[0, 1], [np.inf, 2]]]), {}, r"infinity at index \(0, 1, 0\)"),
        (np.ones((4, 4), complex), {}, "Complex"),
        (np.ones(8), {}, r"shape \(8,\)"),
        (np.broadcast_to(0.0, (20_000, 20_000)), {}, "16,384"),
        (np.eye(4), {"mean": 0}, "both mean and std"),
        (np.eye(4), {"mean": 0, "std": 0}, "std is 0"),
        (np.eye(4), {"mean": np.zeros(3), "std": 1}, "broadcast"),
        (np.eye(4), {"periodic": "x"}, "one flag"),
    ],
)
def test_bad_fields_are_refused(tokenizer, fields, options, cause):
    with pytest.raises(TokenizerError, match=cause):
        tokenizer.encode(fields, **options)


@pytest.mark.parametrize(
    ("morphology", "amplitude"), [(-1, 5), (8640, 5), (5, 1024), (512, 4000), (1.5, 5)]
)
def test_bad_ids_are_refused(tokenizer, morphology, amplitude):
    with pytest.raises(TokenizerError, match=r"outside 0 to|integers"):
        tokenizer.decode(PhaedraTokens(morphology=[[morphology]], amplitude=[[amplitude]]))


def test_every_amplitude_id_decodes_to_a_finite_field(tokenizer):
    ids = torch.arange(1024).view(32, 32)
    assert tokenizer.decode(PhaedraTokens(morphology=8 * ids, amplitude=ids)).isfinite().all()

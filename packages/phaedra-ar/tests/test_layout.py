import pytest
import torch

from phaedra_ar import SequenceLayout, SurrogateError, deinterleave, interleave

LAYOUT = SequenceLayout(grid=(1, 2), variables=("u", "v"))


def test_the_order_is_frame_site_variable_stream():
    amplitude = torch.arange(8).view(2, 2, 1, 2)
    ids = interleave({"amplitude": amplitude, "morphology": amplitude + 100}, LAYOUT)
    assert ids[0::2].tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert torch.equal(ids[1::2], ids[0::2] + 100 + 1024)
    assert torch.equal(deinterleave(ids, LAYOUT)["morphology"], amplitude + 100)


def test_ids_outside_their_stream_are_refused():
    zeros = torch.zeros(1, 2, 1, 2, dtype=torch.long)
    with pytest.raises(SurrogateError, match="amplitude stream"):
        interleave({"amplitude": zeros + 1024, "morphology": zeros})
    with pytest.raises(SurrogateError, match="morphology stream"):
        deinterleave(torch.zeros(8, dtype=torch.long), LAYOUT)
    with pytest.raises(SurrogateError, match="whole frames"):
        deinterleave(torch.zeros(7, dtype=torch.long), LAYOUT)


def test_givens_come_first():
    with pytest.raises(SurrogateError, match="start with the givens"):
        SequenceLayout((2, 2), ("u", "c"), givens=("c",))


def test_coarse_to_fine_halves_the_spacing():
    layout = SequenceLayout((7,), ("u",), coarse_to_fine=True)
    amplitude = torch.arange(7).view(1, 1, 7)
    ids = interleave({"amplitude": amplitude, "morphology": amplitude}, layout)
    assert ids[0::2].tolist() == [0, 4, 2, 6, 1, 3, 5]
    assert torch.equal(deinterleave(ids, layout)["amplitude"], amplitude)

"""The sentences that go with a surrogate's scores, in the printout and in the report."""

from collections.abc import Mapping
from typing import Any

# Tables and charts give the FSS in the widest window up to this many points.
SHOWN_WINDOW = 15


def notes_on(summary: Mapping[str, Any]) -> list[str]:
    """Says which frames were scored, what the climatology is, and how fast the model ran."""
    frames, averaged = summary["frames_left_out"], summary["climatology_frames"]
    speed, left_out = summary["frames_per_second"], f"{frames:,} frame{'s' * (frames > 1)}"
    bits = summary.get("bits_per_token")
    splits = {
        "all": "Any frames that the model was trained on are scored too.",
        "training": "The model was trained on every scored frame, so these scores flatter it.",
        "unknown": "There is no record of the model's training frames, so none were left out.",
        "held-out": f"Left out {left_out} that the model was trained on."
        if frames
        else "No scored frame is among the model's recorded training frames.",
    }
    return [
        splits[summary["split"]],
        f"The climatology is the mean of {averaged:,} frames."
        if averaged
        else "There is no climatology, since the model holds none and no files were named for it.",
        f"The model made {speed:,.{0 if speed >= 10 else 2}f} frames a second.",
        *([f"Its cross-entropy on a first step is {bits:.2f} bits a token."] if bits else []),
    ]

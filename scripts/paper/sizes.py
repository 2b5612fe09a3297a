"""How large the experiments are."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Size:
    """Trajectories are of each family, and a tenth of them (or at least one) is the test split.

    Attributes:
        fine_trajectories, fine_frames: Of the flows at four times the resolution.
        scored_every: Only one frame in this many is scored.
    """

    backbone: str
    steps: int
    batch: int
    resolution: int
    trajectories: int
    fine_trajectories: int
    fine_frames: int
    unseen_trajectories: int
    scored_every: int
    surrogate_steps: int
    surrogate_trajectories: int


SIZES = {
    "smoke": Size(
        backbone="compact",
        steps=2,
        batch=2,
        resolution=16,
        trajectories=3,
        fine_trajectories=3,
        fine_frames=6,
        unseen_trajectories=1,
        scored_every=10,
        surrogate_steps=2,
        surrogate_trajectories=1,
    ),
    "laptop": Size(
        backbone="compact",
        steps=3000,
        batch=8,
        resolution=128,
        trajectories=20,
        fine_trajectories=3,
        fine_frames=9,
        unseen_trajectories=4,
        scored_every=4,
        surrogate_steps=2500,
        surrogate_trajectories=64,
    ),
    "full": Size(
        backbone="paper",
        steps=300_000,
        batch=16,
        resolution=128,
        trajectories=12_000,
        fine_trajectories=12_000,
        fine_frames=21,
        unseen_trajectories=240,
        scored_every=1,
        surrogate_steps=100_000,
        surrogate_trajectories=4000,
    ),
}
# The same training on a fifth of the data, with as many fields scored.
SIZES["brief"] = replace(SIZES["laptop"], trajectories=4, scored_every=1)

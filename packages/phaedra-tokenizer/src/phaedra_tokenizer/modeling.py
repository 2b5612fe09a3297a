"""`PhaedraTokenizer`: fields of any size and units to tokens, and back."""

import copy
import json
import math
import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME, ModelOutput

from phaedra_tokenizer.codecs.autoencoder import Autoencoder
from phaedra_tokenizer.codecs.base import EFFORTS, Codec
from phaedra_tokenizer.codecs.shape_gain.codec import ShapeGain
from phaedra_tokenizer.codecs.stream import Grids, Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.errors import OutOfRangeWarning, TokenizerError
from phaedra_tokenizer.grid import OPEN, Periodic, Shape, as_periodic
from phaedra_tokenizer.inference import preparation
from phaedra_tokenizer.inference.batching import Batcher, Encoded, Planes
from phaedra_tokenizer.inference.holes import filled
from phaedra_tokenizer.sharing import publishing
from phaedra_tokenizer.sharing.authors import read_authors_checkpoint
from phaedra_tokenizer.sharing.loading import locate, weights_checksum
from phaedra_tokenizer.sharing.provenance import Provenance
from phaedra_tokenizer.tokens import PhaedraTokens, checked_ids, id_type

# Frozen: a change to this list would orphan every stored token.
_FINGERPRINTED = (
    *("bottleneck", "patch_size", "morphology_levels", "morphology_scale"),
    *("amplitude_levels", "amplitude_scale"),
)
_ROUNDING_TYPES = (torch.bfloat16, torch.float16)


@dataclass
class TokenizerOutput(ModelOutput):
    loss: Tensor | None = None
    reconstruction: Tensor | None = None


class PhaedraTokenizer(PreTrainedModel):
    """Turns each patch of a field into an amplitude token and a morphology token."""

    config_class = PhaedraConfig
    config: PhaedraConfig
    main_input_name = "fields"
    # What FSDP gathers at once.
    _no_split_modules: Any = ("ResidualBlock", "Block", "ReluBlock")

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__(config)
        self.codec: Codec = (ShapeGain if config.bottleneck == "shape-gain" else Autoencoder)(
            config
        )
        # Listed once: walking the modules for each fingerprint would cost a tenth of a round trip.
        places = (name.rpartition(".") for name in sorted(dict(self.codec.named_parameters())))
        self._weights = [(self.codec.get_submodule(owner), name) for owner, _, name in places]
        self.post_init()
        _keep_freed_memory()

    def _init_weights(self, module: nn.Module) -> None:
        if reset := getattr(module, "reset_parameters", None):
            reset()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """The weights are the vocabulary, so a cast to 16 bits does not round them."""

        def without_rounding(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            return tensor.to(result.device) if result.dtype in _ROUNDING_TYPES else result

        return super()._apply(without_rounding, recurse)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compiles `encode`, `decode` and `forward` in place. Takes `torch.compile`'s options."""
        super().compile(*args, **kwargs)
        for name in ("encode", "decode", "round_trip"):
            setattr(self.codec, name, torch.compile(getattr(self.codec, name), *args, **kwargs))

    def get_input_embeddings(self) -> Any:
        """There is no table of embeddings. FSDP asks, and would stop at the inherited error."""
        return None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Loads a bundled name, a folder or a Hub id, in this package's layout or the authors'."""
        folder = locate(pretrained_model_name_or_path, kwargs)
        wants_report = kwargs.pop("output_loading_info", False)
        kwargs |= {"subfolder": "", "output_loading_info": True, "ignore_mismatched_sizes": True}
        kwargs.pop("torch_dtype", None)
        kwargs["dtype"] = torch.float64 if kwargs.get("dtype") == torch.float64 else torch.float32
        load: Any = super().from_pretrained
        try:
            if (folder / CONFIG_NAME).exists():
                _check_model_type(folder)
                model, report = load(folder, *args, **kwargs)
            else:
                config, tensors = read_authors_checkpoint(folder / SAFE_WEIGHTS_NAME)
                kwargs |= {"config": config, "state_dict": tensors}
                model, report = load(None, *args, **kwargs)
        except (SafetensorError, json.JSONDecodeError) as error:
            file = SAFE_WEIGHTS_NAME if isinstance(error, SafetensorError) else CONFIG_NAME
            raise TokenizerError(
                f"{folder / file} is damaged ({error}). Fetch it again."
            ) from error
        for kind in ("missing", "unexpected", "mismatched"):
            if keys := sorted(map(str, report[f"{kind}_keys"])):
                raise TokenizerError(
                    f"{folder} has {len(keys)} {kind} tensors, such as {keys[0]}. "
                    "Use the weights and the config.json that were saved together."
                )
        if model.config.checksum and model.config.checksum != weights_checksum(folder):
            raise TokenizerError(
                f"{folder / SAFE_WEIGHTS_NAME} is damaged: its checksum is not the one in "
                f"{CONFIG_NAME}. Fetch it again."
            )
        return (model, report) if wants_report else model

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        """As in transformers. The config also records a checksum of the weights."""
        self.config.checksum, folder = None, Path(save_directory)
        if self.config.provenance:
            self.config.provenance = asdict(self.provenance)
        super().save_pretrained(folder, *args, **kwargs)
        # safetensors writes for the owner alone. The config has the mode that the umask allows.
        for weights in folder.glob("model*.safetensors") if (folder / CONFIG_NAME).exists() else ():
            shutil.copymode(folder / CONFIG_NAME, weights)
        if (folder / SAFE_WEIGHTS_NAME).exists() and not kwargs.get("max_shard_size"):
            self.config.checksum = weights_checksum(folder)
            self.config.save_pretrained(folder)

    def push_to_hub(self, repo_id: str, license: str | None = None, **options: Any) -> str:
        """Publishes the tokenizer with a card, and returns the commit's address.

        Args:
            license: A Hub licence id. The default is MIT, unless the base weights or the data
                forbid commercial use.
            options: `public`, `token`, `revision`, `subfolder`, `commit_message`, `create_pr`.
                Without `public=True` a new repository is private, and a public one is refused.
        """
        opening = publishing.summary(
            self.config, self.bits_per_value(), lambda field: self.round_trip(field)[1]
        )
        return publishing.publish(
            self.config, self.save_pretrained, opening, repo_id, license, options
        )

    @property
    def provenance(self) -> Provenance:
        return Provenance(**self.config.provenance)

    @property
    def streams(self) -> dict[str, Stream]:
        """The vocabulary of each stream, in the order in which a surrogate predicts them."""
        return {stream.name: stream for stream in self.codec.streams()}

    @property
    def fingerprint(self) -> str:
        """Names this vocabulary: a hash of the tensors and the quantisers' settings."""
        settings = [getattr(self.config, name) for name in _FINGERPRINTED]
        digest = xxhash.xxh3_128(json.dumps(settings + self.config.scales).encode())
        for module, name in self._weights:
            digest.update(
                np.ascontiguousarray(getattr(module, name).float().numpy(force=True)).data
            )
        return digest.hexdigest()

    @property
    def ranks(self) -> tuple[int, ...]:
        """The ranks of the grids that it takes. A volume is encoded plane by plane."""
        return (1,) if self.config.rank == 1 else (2, 3)

    @property
    def efforts(self) -> tuple[int, ...]:
        return self.codec.efforts

    def patch_shape(self, rank: int | None = None) -> Shape:
        """The points that share a token, along each axis of a grid of that rank."""
        rank = self.config.rank if rank is None else rank
        if rank not in self.ranks:
            remedy = {1: "Use physics-4 for lines.", 2: "Use physics-4x4.", 3: "Use physics-4x4."}
            raise TokenizerError(
                f"This tokenizer takes grids of rank {' or '.join(map(str, self.ranks))}, and not "
                f"{rank!r}. {remedy.get(rank, 'A grid has one to three axes.')}"
            )
        return (1, *self.config.patch)[-rank:]

    def token_grid(self, size: Sequence[int]) -> Shape:
        """The shape of the tokens of a field of this shape, of any rank."""
        patch = self.patch_shape(len(size))
        return tuple(math.ceil(points / side) for points, side in zip(size, patch, strict=True))

    def stream_grids(self, size: Sequence[int]) -> Grids:
        """Each stream's own shape. Those of VQ-VAE-2 and VAR are coarser than the token grid."""
        grid = self.token_grid(size)
        planes = self.codec.grids(_plane(grid))
        return {name: (*grid[:-2], *plane)[-len(grid) :] for name, plane in planes.items()}

    def bits_per_value(self, size: Sequence[int] | None = None) -> float:
        """At a fixed rate, by default of 128 points a side. A continuous latent counts as 32."""
        size = size or (128,) * self.config.rank
        bits = (
            math.prod(grid) * math.log2(self.codec.sizes[name] or 2**32)
            for name, grid in self.stream_grids(size).items()
        )
        return sum(bits) / math.prod(size)

    def forward(self, fields: Tensor, return_loss: bool = True) -> TokenizerOutput:
        """The training loss on standardised fields [..., H, W] or lines, where NaN marks a hole.

        `return_loss` tells Trainer that there is a loss without labels.
        """
        if fields.ndim < (rank := self.config.rank):
            layout = preparation.LAYOUTS[rank]
            raise TokenizerError(f"Expected fields {layout}, got the shape {tuple(fields.shape)}.")
        height, width = _plane(fields.shape[-rank:])
        whole, valid = filled(fields.reshape(-1, height, width), self.config.patch, OPEN)
        loss, restored = self.codec(whole.to(self.dtype), valid)
        restored = restored[:, :height, :width].reshape(fields.shape)
        return TokenizerOutput(loss=loss, reconstruction=restored)

    def encode(
        self,
        fields: Any,
        mean: Any = None,
        std: Any = None,
        periodic: bool | Sequence[bool] = False,
        warn: bool = True,
        effort: int = 1,
        rank: int | None = None,
    ) -> PhaedraTokens:
        """Tokens of an array or tensor [..., H, W] in physical units, with NaN at any holes.

        Args:
            mean, std: They broadcast against `fields`. Without them each field is standardised by
                itself, which suits compression but not sequences.
            periodic: One flag, or one for each axis of the grid.
            warn: The tokens count the patches that were `clipped`. This makes that a warning too.
            effort: 2 and 3 search longer for tokens with less error, for the same decoder.
            rank: 3 for volumes [..., D, H, W]. A tokenizer of lines takes [..., N].
        """
        return self._encode(fields, mean, std, periodic, warn, effort, rank, restore=False)[0]

    def round_trip(
        self,
        fields: Any,
        mean: Any = None,
        std: Any = None,
        periodic: bool | Sequence[bool] = False,
        warn: bool = True,
        effort: int = 1,
        rank: int | None = None,
    ) -> tuple[PhaedraTokens, Tensor]:
        """What `encode` gives, and what `decode` makes of that, in less time than the two."""
        return self._encode(fields, mean, std, periodic, warn, effort, rank, restore=True)

    def _encode(
        self,
        values: Any,
        mean: Any,
        std: Any,
        periodic: bool | Sequence[bool],
        warn: bool,
        effort: int,
        rank: int | None,
        restore: bool,
    ) -> tuple[PhaedraTokens, Any]:
        self._check_effort(effort)
        rank = len(self.patch_shape(rank))
        fields, periodic = preparation.as_fields(values, rank), as_periodic(periodic, rank)
        home, leading, size = fields.device, fields.shape[:-rank], tuple(fields.shape[-rank:])
        fields = fields.to(preparation.arithmetic_device(home))
        mean, std = _statistics(fields, mean, std, rank)
        dtype = torch.float64 if fields.dtype == torch.float64 else torch.float32
        planes, grids = _planes(fields, mean, std, rank), self.stream_grids(size)
        count = math.prod(planes.values.shape[:-2])
        ids = {
            name: fields.new_empty((count, *_plane(grid)), dtype=id_type(self.codec.sizes[name]))
            for name, grid in grids.items()
        }
        clipped = fields.new_empty(count, dtype=torch.long)
        restored = fields.new_empty(planes.values.shape, dtype=dtype) if restore else None
        self._batcher(size, periodic).encode(planes, effort, Encoded(ids, clipped), restored)
        holes = preparation.find_holes(fields)
        tokens = PhaedraTokens(
            {name: ids[name].view(*leading, *grid) for name, grid in grids.items()},
            mean=mean,
            std=std,
            periodic=periodic,
            size=size,
            missing=holes if holes.any() else None,
            dtype=dtype,
            fingerprint=self.fingerprint,
            clipped=int(clipped.sum()),
        )
        tokens.clipped_by_field = clipped.view(*leading, math.prod(size[:-2])).sum(-1)
        if tokens.clipped and warn:
            limit = self.codec.amplitude_limit
            warnings.warn(OutOfRangeWarning(tokens.clipped, limit), stacklevel=3)
        if restored is not None:
            restored = restored.view(fields.shape).masked_fill_(holes, torch.nan).to(home)
        return tokens.to(home), restored

    def decode(self, tokens: PhaedraTokens) -> Tensor:
        """The fields in physical units, on the tokens' device, with NaN at the holes."""
        if tokens.fingerprint and tokens.fingerprint != self.fingerprint:
            raise TokenizerError(
                f"These tokens were made by another tokenizer ({tokens.fingerprint}, not "
                f"{self.fingerprint}). Decode with that one, or encode the fields again."
            )
        rank = len(patch := self.patch_shape(tokens.rank))
        streams = checked_ids(tokens, self.codec.sizes, rank)
        finest = list(streams.values())[-1]
        leading, grid = finest.shape[:-rank], finest.shape[-rank:]
        size = tokens.size or tuple(sites * side for sites, side in zip(grid, patch, strict=True))
        expected = {name: (*leading, *grid) for name, grid in self.stream_grids(size).items()}
        if (shapes := {name: tuple(ids.shape) for name, ids in streams.items()}) != expected:
            raise TokenizerError(
                f"Tokens of the shapes {shapes} do not cover fields of {size}, which have "
                f"{expected}. Correct the streams or the size."
            )
        preparation.check_size(size)
        device = preparation.arithmetic_device(finest.device)
        fields = torch.empty((*leading, *size), dtype=tokens.dtype, device=device)
        planes = _planes(fields, tokens.mean.to(device), tokens.std.to(device), rank)
        ids = {name: x.reshape(-1, *_plane(x.shape[-rank:])) for name, x in streams.items()}
        self._batcher(size, tokens.periodic[-rank:]).decode(ids, planes)
        if tokens.missing is not None:
            fields.masked_fill_(tokens.missing.to(device), torch.nan)
        return fields if fields.dtype == torch.float64 else fields.to(finest.device)

    def _check_effort(self, effort: int) -> None:
        if isinstance(effort, bool) or effort not in EFFORTS:
            raise TokenizerError(f"The effort is {effort!r}. Use 1, 2 or 3.")
        if effort not in self.efforts:
            raise TokenizerError(
                f"A {self.config.bottleneck} tokenizer has no search to spend an effort of "
                f"{effort} on. Use an effort of 1, or a bundled tokenizer."
            )

    def _batcher(self, size: Shape, periodic: Periodic) -> Batcher:
        codec = self.codec if self.dtype == torch.float32 else copy.deepcopy(self.codec).float()
        light, wraps = self.config.backbone == "compact", (False, *periodic)[-2:]
        return Batcher(codec, self.config.patch, _plane(size), wraps, self.device, light)


def _plane(shape: Sequence[int]) -> Shape:
    """The last two axes, where a line has one row."""
    return (1, *shape)[-2:]


def _statistics(fields: Tensor, mean: Any, std: Any, rank: int) -> tuple[Tensor, Tensor]:
    if (mean is None) != (std is None):
        raise TokenizerError("Pass both mean and std, or neither to standardise each field.")
    if mean is None:
        return preparation.field_statistics(fields, rank)
    mean, std = (preparation.as_float64(x).to(fields.device) for x in (mean, std))
    return mean, std


def _planes(fields: Tensor, mean: Tensor, std: Tensor, rank: int) -> Planes:
    parts = fields, *preparation.broadcast_statistics(mean, std, tuple(fields.shape))
    return Planes(*(x.unsqueeze(-2) if rank == 1 else x for x in parts))


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it stops handing smaller ones back to the kernel.

    Otherwise every layer's output is new pages, whose faults take an eighth of the time.
    """
    np.empty(2**25 - 2**13, np.uint8)


def _check_model_type(folder: Path) -> None:
    found = json.loads((folder / CONFIG_NAME).read_bytes()).get("model_type")
    if found != PhaedraConfig.model_type:
        raise TokenizerError(f"{folder} holds a {found} model. Name a Phaedra tokenizer.")

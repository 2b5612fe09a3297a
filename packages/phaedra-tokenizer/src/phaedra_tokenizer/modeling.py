"""`PhaedraTokenizer`: fields of any size and units to tokens, and back."""

import copy
import json
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME, ModelOutput

from phaedra_tokenizer import preparation
from phaedra_tokenizer.authors import read_authors_checkpoint
from phaedra_tokenizer.codec import Autoencoder, Codec
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.errors import OutOfRangeWarning, TokenizerError
from phaedra_tokenizer.grid import OPEN, Periodic, as_periodic
from phaedra_tokenizer.loading import locate, weights_checksum
from phaedra_tokenizer.passes import Pass, filled
from phaedra_tokenizer.provenance import Provenance
from phaedra_tokenizer.publishing import push_tokenizer
from phaedra_tokenizer.shape_gain.codec import ShapeGain
from phaedra_tokenizer.tokens import Grids, PhaedraTokens, Stream, checked_ids, id_type

# Frozen: a change to this list would orphan every stored token.
_FINGERPRINTED = (
    *("bottleneck", "patch_size", "morphology_levels", "morphology_scale"),
    *("amplitude_levels", "amplitude_scale"),
)


@dataclass
class TokenizerOutput(ModelOutput):
    loss: Tensor | None = None
    reconstruction: Tensor | None = None


class PhaedraTokenizer(PreTrainedModel):
    """Turns each patch of a 2-D field into an amplitude token and a morphology token."""

    config_class = PhaedraConfig
    config: PhaedraConfig
    main_input_name = "fields"
    # What FSDP gathers at once.
    _no_split_modules: Any = ("ResidualBlock", "Block")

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

    def get_input_embeddings(self) -> Any:
        """There is no table of embeddings. FSDP asks, and would stop at the inherited error."""
        return None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Loads a bundled name, a folder or a Hub id, in this package's layout or the authors'."""
        folder = locate(pretrained_model_name_or_path, kwargs)
        wants_report = kwargs.pop("output_loading_info", False)
        kwargs |= {"subfolder": "", "output_loading_info": True, "ignore_mismatched_sizes": True}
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
        super().save_pretrained(folder, *args, **kwargs)
        if (folder / SAFE_WEIGHTS_NAME).exists() and not kwargs.get("max_shard_size"):
            self.config.checksum = weights_checksum(folder)
            self.config.save_pretrained(folder)

    def push_to_hub(self, repo_id: str, license: str | None = None, **options: Any) -> str:
        """Publishes the tokenizer with a card, and returns the commit's address.

        Args:
            license: A Hub licence id. The default is MIT, unless the base weights or the data
                forbid commercial use.
            options: `private`, `token`, `revision`, `subfolder`, `commit_message`, `create_pr`.
        """
        return push_tokenizer(self, repo_id, license, options)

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

    def token_grid(self, size: tuple[int, int]) -> tuple[int, int]:
        """The (h, w) of the tokens of an (H, W) field."""
        return math.ceil(size[0] / self.config.patch_size), math.ceil(
            size[1] / self.config.patch_size
        )

    def stream_grids(self, size: tuple[int, int]) -> Grids:
        """Each stream's own (h, w). Those of VQ-VAE-2 and VAR are coarser than the token grid."""
        return self.codec.grids(self.token_grid(size))

    def bits_per_value(self, size: tuple[int, int] = (128, 128)) -> float:
        """At a fixed rate. A continuous latent counts as 32 bits."""
        bits = (
            math.prod(grid) * math.log2(self.codec.sizes[name] or 2**32)
            for name, grid in self.stream_grids(size).items()
        )
        return sum(bits) / math.prod(size)

    def forward(self, fields: Tensor, return_loss: bool = True) -> TokenizerOutput:
        """The training loss on standardised fields [B, H, W], where NaN marks a hole.

        `return_loss` tells Trainer that there is a loss without labels.
        """
        height, width = fields.shape[1:]
        whole, valid = filled(fields, self.config.patch_size, OPEN)
        loss, reconstruction = self.codec(whole.to(self.dtype), valid)
        return TokenizerOutput(loss=loss, reconstruction=reconstruction[:, :height, :width])

    @torch.no_grad()
    def encode(
        self,
        fields: Any,
        mean: Any = None,
        std: Any = None,
        periodic: bool | Periodic = False,
        warn: bool = True,
    ) -> PhaedraTokens:
        """Tokens of an array or tensor [..., H, W] in physical units, with NaN at any holes.

        `mean` and `std` broadcast against `fields`. Without them each 2-D field is standardised
        by itself, which suits compression but not sequences. The tokens count the patches that
        were `clipped`, and `warn` makes that a warning too.
        """
        fields, periodic = preparation.as_fields(fields), as_periodic(periodic)
        leading, size = fields.shape[:-2], (fields.shape[-2], fields.shape[-1])
        mean, std = self._statistics(fields, mean, std)
        means, stds = preparation.broadcast_statistics(mean, std, tuple(fields.shape))
        run = self._pass(size, periodic)
        streams = {
            name: fields.new_empty((*leading, *grid), dtype=id_type(run.codec.sizes[name]))
            for name, grid in self.stream_grids(size).items()
        }

        def encode_field(index: tuple[int, ...]) -> int:
            ids, beyond = run.encode(fields[index], means[index], stds[index])
            for name, stream in streams.items():
                stream[index] = ids[name]
            return beyond

        clipped = sum(run.each_field(encode_field, np.ndindex(*leading)))
        if clipped and warn:
            warnings.warn(OutOfRangeWarning(clipped, run.codec.amplitude_limit), stacklevel=3)
        holes = preparation.find_holes(fields)
        return PhaedraTokens(
            streams,
            mean=mean,
            std=std,
            periodic=periodic,
            size=size,
            missing=holes if holes.any() else None,
            dtype=torch.float64 if fields.dtype == torch.float64 else torch.float32,
            fingerprint=self.fingerprint,
            clipped=clipped,
        )

    @torch.no_grad()
    def decode(self, tokens: PhaedraTokens) -> Tensor:
        """The fields [..., H, W] in physical units, on the tokens' device, with NaN at holes."""
        if tokens.fingerprint and tokens.fingerprint != self.fingerprint:
            raise TokenizerError(
                f"These tokens were made by another tokenizer ({tokens.fingerprint}, not "
                f"{self.fingerprint}). Decode with that one, or encode the fields again."
            )
        streams, patch = checked_ids(tokens, self.codec.sizes), self.config.patch_size
        finest = list(streams.values())[-1]
        *leading, h, w = finest.shape
        size = tokens.size or (h * patch, w * patch)
        expected = {name: (*leading, *grid) for name, grid in self.stream_grids(size).items()}
        if (shapes := {name: tuple(ids.shape) for name, ids in streams.items()}) != expected:
            raise TokenizerError(
                f"Tokens of the shapes {shapes} do not cover fields of {size}, which have "
                f"{expected}. Correct the streams or the size."
            )
        fields = finest.new_empty((*leading, *size), dtype=tokens.dtype)
        mean, std = tokens.mean.to(fields.device), tokens.std.to(fields.device)
        means, stds = preparation.broadcast_statistics(mean, std, tuple(fields.shape))
        run = self._pass(size, tokens.periodic)

        def decode_field(index: tuple[int, ...]) -> None:
            ids = {name: stream[index] for name, stream in streams.items()}
            run.decode(ids, means[index], stds[index], out=fields[index])

        run.each_field(decode_field, np.ndindex(*leading))
        if tokens.missing is not None:
            fields.masked_fill_(tokens.missing.to(fields.device), torch.nan)
        return fields

    def _statistics(self, fields: Tensor, mean: Any, std: Any) -> tuple[Tensor, Tensor]:
        if (mean is None) != (std is None):
            raise TokenizerError("Pass both mean and std, or neither to standardise each field.")
        if mean is None:
            own = [preparation.own_statistics(fields[i]) for i in np.ndindex(*fields.shape[:-2])]
            mean, std = np.moveaxis(np.reshape(own, (*fields.shape[:-2], 1, 1, 2)), -1, 0)
        mean, std = (preparation.as_tensor(x).to(fields.device, torch.float64) for x in (mean, std))
        return mean, std

    def _pass(self, size: tuple[int, int], periodic: Periodic) -> Pass:
        codec = self.codec if self.dtype == torch.float32 else copy.deepcopy(self.codec).float()
        small = self.config.backbone == "compact"
        return Pass(codec, self.config.patch_size, size, periodic, self.device, small)


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it stops handing smaller ones back to the kernel.

    Otherwise every layer's output is new pages, whose faults take an eighth of the time.
    """
    np.empty(2**25 - 2**13, np.uint8)


def _check_model_type(folder: Path) -> None:
    found = json.loads((folder / CONFIG_NAME).read_bytes()).get("model_type")
    if found != PhaedraConfig.model_type:
        raise TokenizerError(f"{folder} holds a {found} model. Name a Phaedra tokenizer.")

"""`PhaedraTokenizer`: fields of any size and units to tokens, and back."""

import copy
import json
import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME, ModelOutput

from phaedra_tokenizer import preparation
from phaedra_tokenizer.authors import read_authors_checkpoint
from phaedra_tokenizer.codec import Autoencoder, Codec
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.errors import OutOfRangeWarning, TokenizerError
from phaedra_tokenizer.grid import OPEN, Periodic, as_periodic
from phaedra_tokenizer.holes import fill_holes
from phaedra_tokenizer.loading import locate
from phaedra_tokenizer.shape_gain.codec import ShapeGain
from phaedra_tokenizer.tiling import Tile, tiles
from phaedra_tokenizer.tokens import PhaedraTokens, Stream, checked_ids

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
        return (model, report) if wants_report else model

    @property
    def streams(self) -> dict[str, Stream]:
        """The vocabulary of each stream, in the order in which a surrogate predicts them."""
        return {stream.name: stream for stream in self.codec.streams()}

    @property
    def fingerprint(self) -> str:
        """Names this vocabulary: a hash of the tensors and the quantisers' settings."""
        settings = [getattr(self.config, name) for name in _FINGERPRINTED]
        digest = xxhash.xxh3_128(json.dumps(settings).encode())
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

    def forward(self, fields: Tensor, return_loss: bool = True) -> TokenizerOutput:
        """The training loss on standardised fields [B, H, W], where NaN marks a hole.

        `return_loss` tells Trainer that there is a loss without labels.
        """
        height, width = fields.shape[1:]
        filled, valid = self._filled(fields, OPEN)
        loss, reconstruction = self.codec(filled.to(self.dtype), valid)
        return TokenizerOutput(loss=loss, reconstruction=reconstruction[:, :height, :width])

    @torch.no_grad()
    def encode(
        self, fields: Any, mean: Any = None, std: Any = None, periodic: bool | Periodic = False
    ) -> PhaedraTokens:
        """Tokens of an array or tensor [..., H, W] in physical units, with NaN at any holes.

        `mean` and `std` broadcast against `fields`. Without them each 2-D field is standardised
        by itself, which suits compression but not sequences.
        """
        fields, periodic = preparation.as_fields(fields), as_periodic(periodic)
        leading, size = fields.shape[:-2], (fields.shape[-2], fields.shape[-1])
        mean, std = self._statistics(fields, mean, std)
        means, stds = preparation.broadcast_statistics(mean, std, tuple(fields.shape))
        codec, patch, beyond = self._float32_codec(), self.config.patch_size, 0
        shape = (*leading, *self.token_grid(size))
        streams = {name: fields.new_empty(shape, dtype=torch.long) for name in codec.sizes}
        # One field at a time: the arithmetic, and so the ids, cannot depend on the batch.
        with _full_precision(self.device):
            for tile in self._tiles(size, periodic):
                for index in np.ndindex(*leading):
                    parts = (tile.window(x[index], patch) for x in (fields, means, stds))
                    window = preparation.standardise(*parts).to(self.device)
                    filled, valid = self._filled(window[None], tile.periodic)
                    for name, ids in codec.encode(filled, valid, tile.periodic).items():
                        core = tile.core(streams[name][index], 1)
                        core.copy_(tile.trim(ids[0], core, 1))
                    levels = tile.trim(F.avg_pool2d(filled, patch)[0], core, 1)
                    beyond += int((levels.abs() > codec.amplitude_limit).sum())
        if beyond:
            warnings.warn(OutOfRangeWarning(beyond, codec.amplitude_limit), stacklevel=3)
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
        )

    @torch.no_grad()
    def decode(self, tokens: PhaedraTokens) -> Tensor:
        """The fields [..., H, W] in physical units, on the tokens' device, with NaN at holes."""
        if tokens.fingerprint and tokens.fingerprint != self.fingerprint:
            raise TokenizerError(
                f"These tokens were made by another tokenizer ({tokens.fingerprint}, not "
                f"{self.fingerprint}). Decode with that one, or encode the fields again."
            )
        codec, patch = self._float32_codec(), self.config.patch_size
        streams = checked_ids(tokens, codec.sizes)
        first = next(iter(streams.values()))
        *leading, h, w = first.shape
        size = tokens.size or (h * patch, w * patch)
        if self.token_grid(size) != (h, w):
            raise TokenizerError(f"{h}x{w} tokens do not cover fields of {size}. Correct the size.")
        fields = first.new_empty((*leading, *size), dtype=tokens.dtype)
        mean, std = tokens.mean.to(fields.device), tokens.std.to(fields.device)
        means, stds = preparation.broadcast_statistics(mean, std, tuple(fields.shape))
        with _full_precision(self.device):
            for tile in self._tiles(size, tokens.periodic):
                for index in np.ndindex(*leading):
                    ids = {
                        n: tile.window(x[index], 1)[None].to(self.device)
                        for n, x in streams.items()
                    }
                    core, mean, std = (tile.core(x[index], patch) for x in (fields, means, stds))
                    window = codec.decode(ids, tile.periodic)[0].to(fields.device)
                    core.copy_(tile.trim(window, core, patch) * std + mean)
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

    def _filled(self, fields: Tensor, periodic: Periodic) -> tuple[Tensor, Tensor]:
        """[B, H, W] grown to whole patches and with its holes filled, and where it is real."""
        patch = self.config.patch_size
        fields = F.pad(
            fields, (0, -fields.shape[2] % patch, 0, -fields.shape[1] % patch), value=torch.nan
        )
        valid = ~fields.isnan()
        return (fields if valid.all() else fill_holes(fields, patch, periodic)), valid

    def _tiles(self, size: tuple[int, int], periodic: Periodic) -> list[Tile]:
        # Tokens can only wrap around an axis that holds a whole number of patches.
        rows, columns = (n % self.config.patch_size == 0 for n in size)
        wraps = (periodic[0] and rows, periodic[1] and columns)
        return list(tiles(self.token_grid(size), wraps, self.codec.tile, self.codec.halo))

    def _float32_codec(self) -> Codec:
        return self.codec if self.dtype == torch.float32 else copy.deepcopy(self.codec).float()


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """No autocast, and on CUDA none of the TF32 that convolutions use by default."""
    with ExitStack() as stack:
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        yield


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it stops handing smaller ones back to the kernel.

    Otherwise every layer's output is new pages, whose faults take an eighth of the time.
    """
    np.empty(2**25 - 2**13, np.uint8)


def _check_model_type(folder: Path) -> None:
    found = json.loads((folder / CONFIG_NAME).read_bytes()).get("model_type")
    if found != PhaedraConfig.model_type:
        raise TokenizerError(f"{folder} holds a {found} model. Name a Phaedra tokenizer.")

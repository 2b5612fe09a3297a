"""`PhaedraForCausalLM`: the two-level network as a transformers language model."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput
from transformers.utils import CONFIG_NAME

from phaedra_ar.bundled import bundled_folders
from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.errors import SurrogateError
from phaedra_ar.losses import token_losses
from phaedra_ar.networks.base import TokenNetwork
from phaedra_ar.networks.conditions import check_range, scaled_parameters
from phaedra_ar.networks.decoding import whole_frames_first
from phaedra_ar.networks.draft.network import DraftNetwork
from phaedra_ar.networks.generation import Rule, next_frame
from phaedra_ar.networks.gpt.first_version import FirstGPT
from phaedra_ar.networks.gpt.network import GPT
from phaedra_ar.networks.logits import logits_at, site_states, whole_frames
from phaedra_ar.tokens.layout import SequenceLayout, interleave
from phaedra_ar.tokens.vocabulary import Vocabulary
from phaedra_tokenizer import PhaedraTokenizer

IGNORED = -100
TOKENIZER_FOLDER = "tokenizer"
_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


class PhaedraForCausalLM(PreTrainedModel, GenerationMixin):
    """Predicts each token of an interleaved sequence from the tokens before it."""

    config_class = PhaedraARConfig
    config: PhaedraARConfig
    accepts_loss_kwargs = False
    # What FSDP gathers at once.
    _no_split_modules: Any = ("Block", "Attention")

    def __init__(
        self,
        config: PhaedraARConfig,
        vocabulary: Vocabulary | None = None,
        tokenizer: PhaedraTokenizer | None = None,
    ) -> None:
        """A model that drafts takes its `tokenizer`, which also gives the vocabulary.

        Without either, each digit's values are taken to be evenly spaced.
        """
        super().__init__(config)
        on_ids = FirstGPT if config.is_first_gpt else GPT
        self.network: TokenNetwork = (DraftNetwork if config.drafts else on_ids)(config)
        self.post_init()
        if tokenizer is not None:
            vocabulary = Vocabulary(tokenizer.streams.values())
            self._attach(tokenizer)
        if vocabulary is not None:
            theirs = [(table.name, table.levels) for table in vocabulary.streams]
            if theirs != [(head.name, head.levels) for head in self.network.streams]:
                raise SurrogateError(
                    f"The vocabulary has the streams {theirs}. Put them in the config."
                )
            for head, table in zip(self.network.streams, vocabulary.streams, strict=True):
                head.digits.copy_(table.digits)
                head.values.copy_(table.values)

    def _init_weights(self, module: nn.Module) -> None:
        if reset := getattr(module, "reset_parameters", None):
            reset()

    def get_input_embeddings(self) -> Any:
        """There is no table of embeddings. FSDP asks, and would stop at the inherited error."""
        return None

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.network.streams)

    @property
    def drafting(self) -> DraftNetwork:
        if not isinstance(self.network, DraftNetwork):
            raise SurrogateError("This model reads ids, and has no draft. Train one that drafts.")
        return self.network

    @property
    def tokenizer(self) -> PhaedraTokenizer | None:
        """That of a model that drafts. It is saved beside the weights, and is never trained."""
        return self.drafting.codec.tokenizer if self.config.drafts else None

    def _attach(self, tokenizer: PhaedraTokenizer) -> None:
        if self.config.tokenizer_fingerprint not in (None, tokenizer.fingerprint):
            raise SurrogateError(
                "The model's weights and tokenizer do not belong together. Use the tokenizer that "
                "it was trained with."
            )
        if self.config.drafts:
            self.drafting.codec.tokenizer = tokenizer

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As in transformers. It also takes a bundled name, and loads a draft's tokenizer."""
        name = bundled_folders().get(pretrained_model_name_or_path, pretrained_model_name_or_path)
        options = {key: kwargs[key] for key in _HUB_OPTIONS if key in kwargs}
        subfolder = Path(kwargs.get("subfolder") or "", TOKENIZER_FOLDER).as_posix()
        loaded: Any = super().from_pretrained(name, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if model.config.drafts:
            model._attach(PhaedraTokenizer.from_pretrained(name, subfolder=subfolder, **options))
        return loaded

    def save_pretrained(
        self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        folder = Path(save_directory)
        if is_main_process:
            self.vocabulary.save_pretrained(folder)
            if self.tokenizer is not None:
                self.tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)
        super().save_pretrained(folder, is_main_process, *args, **kwargs)
        # safetensors writes for the owner alone. The config has the mode that the umask allows.
        for weights in folder.glob("model*.safetensors") if is_main_process else ():
            shutil.copymode(folder / CONFIG_NAME, weights)

    def scale_parameters(self, values: Any, layout: SequenceLayout | None = None) -> Tensor:
        """`parameters` [B, P] from values in the data's units: a window's, or a mapping by name."""
        return scaled_parameters(values, self.layout_for(layout), self.config).to(self.device)

    def forward(
        self,
        input_ids: Tensor | None = None,
        labels: Tensor | None = None,
        layout: SequenceLayout | None = None,
        parameters: Tensor | None = None,
        attention_mask: Tensor | None = None,
        logits_to_keep: int = 0,
        balanced: bool = False,
        frame_cache: dict[str, Any] | None = None,
        return_dict: bool | None = None,
        objective: Callable[[Any], Tensor] | None = None,
        amplitude: Tensor | None = None,
        morphology: Tensor | None = None,
    ) -> CausalLMOutput:
        """Logits for the token after each position, and with `labels` the mean next-token loss.

        A model in training mode that is given labels returns no logits: they take 39 kB a token.

        Args:
            labels: `input_ids`, with -100 where there is no loss. The first frame and the givens
                never have one.
            parameters: Scalars [B, P] or fields [B, P, *token grid] in the layout's order, scaled
                to -1 to 1. `scale_parameters` makes them from the data's own values.
            logits_to_keep: How many of the last positions get logits; 0 for all.
            balanced: For the GPT of format 1: fit the amplitude's centre by its distance, and
                its spread apart. That is no longer the cross-entropy, and forecasts better.
            objective: Computes the loss from the network, in place of the ids. That is how
                `train-ar` trains it.
            amplitude, morphology: A batch of a store's windows, as a plain `Trainer` passes it, in
                place of the ids and the labels. `parameters` are then in the data's own units.
        """
        layout = self.layout_for(layout)
        if amplitude is not None and morphology is not None:
            input_ids = labels = self._interleaved(amplitude, morphology, layout)
            if parameters is not None and parameters.numel():
                parameters = self.scale_parameters(parameters, layout)
        if objective is not None:
            return CausalLMOutput(loss=objective(self.network))
        if (
            input_ids is None
            or input_ids.ndim != 2
            or (attention_mask is not None and not attention_mask.all())
        ):
            raise SurrogateError(
                "Pass input_ids [B, L] without padding, and mask the labels instead."
            )
        check_range(parameters, layout)
        sites, cache = whole_frames(input_ids, layout), {} if frame_cache is None else frame_cache
        loss: Any = None
        logits: Any = None
        if labels is not None:
            if not torch.equal(torch.where(labels == IGNORED, input_ids, labels), input_ids):
                raise SurrogateError("labels must equal input_ids, unshifted, or be -100.")
            counted = torch.zeros_like(layout.in_order(sites, 2), dtype=torch.bool)
            counted.flatten(1)[:, : labels.shape[1]] = labels != IGNORED
            loss = self._loss(sites, counted, layout, parameters, balanced)
        if labels is None or not self.training:
            length = input_ids.shape[1]
            wanted = range(length + 1 - min(logits_to_keep or length, length), length + 1)
            logits = logits_at(self.network, sites, wanted, layout, parameters, cache)
        return CausalLMOutput(loss=loss, logits=logits)

    def _interleaved(self, amplitude: Tensor, morphology: Tensor, layout: SequenceLayout) -> Tensor:
        stored = self.config.window_variables
        stored = stored if set(stored) == set(layout.variables) else list(layout.variables)
        if amplitude.ndim != 3 + layout.rank or amplitude.shape[2] != len(stored):
            raise SurrogateError(f"Pass a batch of windows [B, T, C, *grid], where C is {stored}.")
        order = [stored.index(name) for name in layout.variables]
        streams = {"amplitude": amplitude[:, :, order], "morphology": morphology[:, :, order]}
        return interleave(streams, layout)

    def layout_for(self, layout: SequenceLayout | None) -> SequenceLayout:
        """The layout of a call: by default the model's own, and always with its streams."""
        default = self.config.layout
        if layout is None:
            return default
        source = layout.source if self.config.linear_paths else default.source
        return replace(layout, streams=default.streams, source=source)

    def _loss(
        self,
        sites: Tensor,
        counted: Tensor,
        layout: SequenceLayout,
        parameters: Tensor | None,
        balanced: bool,
    ) -> Tensor:
        counted[:, 0] = counted[..., : len(layout.givens), :] = False
        if not counted.any():
            raise SurrogateError("No label lies after the first frame. Pass two frames or more.")
        total = torch.zeros((), device=sites.device)
        for frame in counted.flatten(2).any(2).any(0).nonzero()[:, 0].tolist():
            states = site_states(self.network, sites, frame, layout, parameters, {})
            new, weights = layout.in_order(sites[:, frame]), counted[:, frame]
            # The site level runs only where there are labels.
            chosen = weights.flatten(2).any(2).any(0).nonzero()[:, 0]
            states = self.network.informed(states, new, layout, chosen).flattened()
            each = token_losses(
                self.network, states, new[:, chosen].flatten(0, 1), layout, balanced
            )
            total = total + (each * weights[:, chosen].flatten(0, 1)).sum()
        return total / counted.sum()

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        passed = {key: kwargs.get(key) for key in ("layout", "parameters", "frame_cache")}
        return passed | {"input_ids": input_ids, "logits_to_keep": 1}

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        """As in transformers. After a prompt of whole frames it is about as fast as `rollout`."""
        if self.layout_for(kwargs.get("layout")).givens:
            raise SurrogateError("generate would invent the givens. Use rollout, which takes them.")
        # The default of transformers keeps 50 ids, a sliver of a distribution over 1,024 levels.
        chosen = kwargs.get("generation_config") or (*args[1:2], self.generation_config)[0]
        if kwargs.get("do_sample", chosen.do_sample) and chosen.top_k is None:
            kwargs = {"top_k": 0} | kwargs
        by_token = len(args) > 2 or {"streamer", "assistant_model"} & kwargs.keys()
        if not by_token and (kwargs.get("num_beams", chosen.num_beams) or 1) == 1:
            kwargs = {"custom_generate": whole_frames_first} | kwargs
        check_range(kwargs.get("parameters"), self.layout_for(kwargs.get("layout")))
        return super().generate(*args, **(kwargs | {"use_cache": False, "frame_cache": {}}))

    @torch.no_grad()
    def rollout(
        self,
        input_ids: Tensor,
        steps: int,
        layout: SequenceLayout | None = None,
        parameters: Tensor | Iterator[Tensor] | None = None,
        givens: Iterator[Tensor] | None = None,
        rule: Rule = "median",
    ) -> Tensor:
        """Appends `steps` frames to `input_ids`, each with all of its sites at once.

        Args:
            parameters: As in `forward`, or an iterator of each new frame's.
            givens: Yields each new frame's given ids, [B, givens, *grid, streams] and from 0.
                Without it they stay as in the last frame.
            rule: Whether each digit is its distribution's `median` or its `mode`. They differ
                only in models of formats 1 and 2.
        """
        layout = self.layout_for(layout)
        sites, needed = layout.to_sites(input_ids), self.network.frames_needed(layout)
        if rule not in ("median", "mode") or input_ids.ndim != 2 or sites.shape[1] < needed:
            raise SurrogateError(
                f"Pass input_ids [B, L] with {needed} or more frames, and the rule median or mode."
            )
        frames = list(sites.unbind(1))
        each = parameters if isinstance(parameters, Iterator) else repeat(parameters)
        for current in islice(each, steps):
            check_range(current, layout)
            context = torch.stack(frames[-self.config.context :], 1)
            known = next(givens).movedim(1, -2) if givens else None
            frames.append(next_frame(self.network, context, layout, current, known, rule))
        return layout.to_sequence(torch.stack(frames, 1))

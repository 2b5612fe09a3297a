"""`PhaedraForCausalLM`: the two-level network as a transformers language model."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from phaedra_ar.configuration import PhaedraARConfig, layout_settings
from phaedra_ar.errors import SurrogateError
from phaedra_ar.generation import Rule, next_frame
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.network import TwoLevelNetwork
from phaedra_ar.vocabulary import Vocabulary

IGNORED = -100


class PhaedraForCausalLM(PreTrainedModel, GenerationMixin):
    """Predicts each token of an interleaved sequence from the tokens before it."""

    config_class = PhaedraARConfig
    config: PhaedraARConfig
    accepts_loss_kwargs = False
    # What FSDP gathers at once.
    _no_split_modules: Any = ("Block", "Attention")

    def __init__(self, config: PhaedraARConfig, vocabulary: Vocabulary | None = None) -> None:
        """Without a vocabulary, each digit's values are taken to be evenly spaced."""
        super().__init__(config)
        self.network = TwoLevelNetwork(config)
        self.post_init()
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

    def save_pretrained(
        self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        if is_main_process:
            self.vocabulary.save_pretrained(save_directory)
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)

    def adapted(self, layout: SequenceLayout, **changes: Any) -> "PhaedraForCausalLM":
        """A copy to fine-tune on `layout`, with new weights for new names and context frames."""
        config = PhaedraARConfig(**(self.config.to_dict() | layout_settings(layout) | changes))
        copy, own = PhaedraForCausalLM(config), self.state_dict()
        for name, tensor in copy.state_dict().items():
            if name in own:
                tensor[: len(own[name])] = own[name]
        return copy

    def forward(
        self,
        input_ids: Tensor,
        labels: Tensor | None = None,
        layout: SequenceLayout | None = None,
        parameters: Tensor | None = None,
        attention_mask: Tensor | None = None,
        logits_to_keep: int = 0,
        balanced: bool = False,
        frame_cache: dict[str, Any] | None = None,
        return_dict: bool | None = None,
    ) -> CausalLMOutput:
        """Logits for the token after each position, and with `labels` the mean next-token loss.

        A model in training mode that is given labels returns no logits: they take 39 kB a token.

        Args:
            labels: `input_ids`, with -100 where there is no loss. The first frame and the givens
                never have one.
            parameters: Standardised scalars [B, P] or fields [B, P, h, w], in the layout's order.
            logits_to_keep: How many of the last positions get logits; 0 for all.
            balanced: Fit the amplitude's centre by its distance, and its spread apart. That is no
                longer the cross-entropy, and forecasts better.
        """
        layout = self._layout(layout)
        if input_ids.ndim != 2 or (attention_mask is not None and not attention_mask.all()):
            raise SurrogateError(
                "Pass input_ids [B, L] without padding, and mask the labels instead."
            )
        sites = _whole_frames(input_ids, layout)
        loss = logits = None
        if labels is not None:
            if not torch.equal(torch.where(labels == IGNORED, input_ids, labels), input_ids):
                raise SurrogateError("labels must equal input_ids, unshifted, or be -100.")
            counted = torch.zeros_like(sites, dtype=torch.bool)
            counted.flatten(1)[:, : labels.shape[1]] = labels != IGNORED
            loss = self._loss(sites, counted, layout, parameters, balanced)
        if labels is None or not self.training:
            length = input_ids.shape[1]
            first = length + 1 - min(logits_to_keep or length, length)
            logits = self._logits(sites, range(first, length + 1), layout, parameters, frame_cache)
        return CausalLMOutput(loss=loss, logits=logits)

    def _layout(self, layout: SequenceLayout | None) -> SequenceLayout:
        own = self.config.layout
        return replace(layout, streams=own.streams) if layout else own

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
            state = self.network.read_frames(sites[:, :frame], layout, parameters).flatten(0, 1)
            # The site level runs only where there are labels.
            chosen = counted[:, frame].flatten(0, 2).flatten(1).any(1).nonzero()[:, 0]
            before, new, weights = (
                x.flatten(0, 2)[chosen]
                for x in (sites[:, frame - 1], sites[:, frame], counted[:, frame])
            )
            predictions = self.network.predict(
                self.network.slots(state.index_select(0, chosen), layout), before, new
            )
            for s, (head, prediction) in enumerate(
                zip(self.network.streams, predictions, strict=True)
            ):
                total = (
                    total
                    + (head.surprise(prediction, new[..., s], balanced) * weights[..., s]).sum()
                )
        return total / counted.sum()

    def _logits(
        self,
        sites: Tensor,
        wanted: range,
        layout: SequenceLayout,
        parameters: Tensor | None,
        cache: dict[str, Any] | None,
    ) -> Tensor:
        """For the tokens at the `wanted` positions. The first frame's are uniform in a stream."""
        first, stop = (
            wanted.start // layout.site_length,
            (wanted.stop - 1) // layout.site_length + 1,
        )
        count, batch, flat = layout.grid[0] * layout.grid[1], len(sites), sites.flatten(1, 3)
        shape = (batch, stop - first, *sites.shape[-2:], self.config.vocab_size)
        logits = torch.full(shape, -torch.inf, device=sites.device)
        for frame in range(first // count, (stop - 1) // count + 1):
            a, b = max(first, frame * count), min(stop, (frame + 1) * count)
            tables: list[Any] = [0.0] * len(layout.streams)
            if frame:
                state = self._frame_state(sites[:, :frame], layout, parameters, cache)
                slots = self.network.slots(
                    state[:, a - frame * count : b - frame * count].flatten(0, 1), layout
                )
                predictions = self.network.predict(
                    slots, flat[:, a - count : b - count].flatten(0, 1), flat[:, a:b].flatten(0, 1)
                )
                pairs = zip(self.network.streams, predictions, strict=True)
                tables = [head.log_probabilities(p).unflatten(0, (batch, -1)) for head, p in pairs]
            offset = 0
            for s, size in enumerate(layout.streams.values()):
                logits[:, a - first : b - first, :, s, offset : offset + size] = tables[s]
                offset += size
        skipped = wanted.start - first * layout.site_length
        return logits.flatten(1, 3)[:, skipped : skipped + len(wanted)]

    def _frame_state(
        self,
        context: Tensor,
        layout: SequenceLayout,
        parameters: Tensor | None,
        cache: dict[str, Any] | None,
    ) -> Tensor:
        context, cache = context[:, -self.config.context :], {} if cache is None else cache
        if "context" not in cache or not torch.equal(cache["context"], context):
            cache.update(
                context=context, state=self.network.read_frames(context, layout, parameters)
            )
        return cache["state"]

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        passed = {key: kwargs.get(key) for key in ("layout", "parameters", "frame_cache")}
        return passed | {"input_ids": input_ids, "logits_to_keep": 1}

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        """As in transformers: token by token, and greedy takes the mode. `rollout` is faster."""
        if self._layout(kwargs.get("layout")).givens:
            raise SurrogateError("generate would invent the givens. Use rollout, which takes them.")
        # The default of transformers keeps 50 ids, a sliver of a distribution over 1,024 levels.
        sampling = {"top_k": 0} if kwargs.get("do_sample") else {}
        return super().generate(
            *args, **(sampling | kwargs | {"use_cache": False, "frame_cache": {}})
        )

    @torch.no_grad()
    def frames_after(
        self,
        input_ids: Tensor,
        layout: SequenceLayout | None = None,
        parameters: Tensor | Iterator[Tensor] | None = None,
        givens: Iterator[Tensor] | None = None,
        rule: Rule = "median",
        quantiles: Iterator[list[Tensor]] | None = None,
    ) -> Iterator[Tensor]:
        """Yields the frames [B, frame length] after `input_ids`, without end and in fixed memory.

        Args:
            parameters: As in `forward`, or an iterator of each new frame's.
            givens: Yields each new frame's given ids, [B, givens, h, w, streams] and from 0.
                Without it they stay as in the last frame.
            quantiles: Samples an ensemble member, in place of the `rule`. See `member_quantiles`.
        """
        layout = self._layout(layout)
        context = layout.to_sites(input_ids)
        if (
            rule not in ("median", "mode")
            or context.ndim != 6
            or context.shape[1] < self.config.context
        ):
            raise SurrogateError(
                f"Pass input_ids [B, L] with {self.config.context} or more frames, and the rule "
                "median or mode."
            )
        for current in parameters if isinstance(parameters, Iterator) else repeat(parameters):
            known = next(givens).movedim(1, 3) if givens else None
            context = context[:, -self.config.context :]
            drawn = next(quantiles) if quantiles else None
            frame = next_frame(self.network, context, layout, current, known, rule, drawn)[:, None]
            context = torch.cat([context, frame], 1)
            yield layout.to_sequence(frame)

    @torch.no_grad()
    def normal_scores(
        self, input_ids: Tensor, layout: SequenceLayout, parameters: Tensor | None = None
    ) -> list[Tensor]:
        """Each stream's errors [B, h, w, predicted, d] in the last frame, for `Noise.fitted`."""
        sites, network = layout.to_sites(input_ids), self.network
        state = network.read_frames(sites[:, :-1], layout, parameters).flatten(0, 1)
        before, new = sites[:, -2].flatten(0, 2), sites[:, -1].flatten(0, 2)
        predictions = network.predict(network.slots(state, layout), before, new)
        return [
            prediction.normal_scores(head.digits[ids]).unflatten(0, (-1, *layout.grid))[
                ..., len(layout.givens) :, :
            ]
            for prediction, head, ids in zip(
                predictions, network.streams, new.unbind(-1), strict=True
            )
        ]

    def rollout(self, input_ids: Tensor, steps: int, *args: Any, **kwargs: Any) -> Tensor:
        """`input_ids` and `steps` more frames of median tokens. Takes `frames_after`'s options."""
        frames = self.frames_after(input_ids, *args, **kwargs)
        return torch.cat([input_ids, *(next(frames) for _ in range(steps))], 1)


def _whole_frames(input_ids: Tensor, layout: SequenceLayout) -> Tensor:
    """Sites to the end of the frame that holds the next token, filled with each stream's id 0."""
    frames = input_ids.shape[1] // layout.frame_length + 1
    shape = (len(input_ids), frames, *layout.grid, len(layout.variables), len(layout.streams))
    padded = layout.to_sequence(input_ids.new_zeros(shape))
    padded[:, : input_ids.shape[1]] = input_ids
    return layout.to_sites(padded)

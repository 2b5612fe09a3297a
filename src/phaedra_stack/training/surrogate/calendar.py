"""Chooses the clocks and the context for dated data, by how well the prior alone forecasts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from phaedra_data import TokenStore
from phaedra_data.core.calendar_fields import year_seconds
from phaedra_data.core.description import Description
from phaedra_data.core.months import DAY
from phaedra_data.sampling.splits import Windows
from phaedra_stack.conditioning.parameters import clocks_in
from phaedra_stack.runtime import on_main
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.data.layouts import lay_out
from phaedra_stack.training.surrogate.climatology import FEWEST_CYCLES, training_seconds
from phaedra_stack.training.surrogate.networks import draft_model
from phaedra_stack.training.surrogate.plan import Plan
from phaedra_stack.training.surrogate.planning import examples_of
from phaedra_stack.training.surrogate.prior import fitted_prior
from phaedra_stack.training.surrogate.validation import HeldOutRuns
from phaedra_stack.training_data.climatology import is_dated

# A context may also span one day or year, if that is no more frames than the second number.
_USUAL_CONTEXT, _LONGEST_CYCLE = 3, 24
# One year remembers little of the last. It takes the mean of many to tell a drifting level.
_YEARLY_CONTEXT = 12
# A run is at least this many times as long as its context.
_RUN_IN_CONTEXTS = 4
_YEARS_FOR_A_TREND = 4
# A short validation split is noisy, so another choice must lower its error by this factor.
_WORTHWHILE = 0.97
_SITES = 2**17


class Choice(NamedTuple):
    clocks: tuple[str, ...]
    context: int


def with_calendar(plan: Plan) -> tuple[Plan, list[StoreExamples]]:
    """The plan with what it left open settled, and its examples."""
    stores = [data.store for data in plan.data]
    if not (plan.open_choices and all(is_dated(store.description) for store in stores)):
        return plan, examples_of(plan)
    clocks = _possible_clocks(plan) if "clocks" in plan.open_choices else []
    contexts = (
        _possible_contexts(stores) if "context" in plan.open_choices else [plan.request.context]
    )
    earlier = plan.resumed or (plan.base and plan.base.model.config)
    inherited = (
        clocks_in(earlier.parameter_names) if earlier and "clocks" in plan.open_choices else []
    )
    if plan.resumed or inherited:
        context = plan.resumed.context if plan.resumed and len(contexts) > 1 else contexts[0]
        plan = _planned(plan, Choice(tuple(inherited), context))
        return plan, examples_of(plan)
    examples = examples_of(_planned(plan, Choice((), contexts[-1])))
    choice = on_main(lambda: _best(plan, examples[0], clocks, contexts))
    plan = replace(_planned(plan, choice), chosen=choice)
    return plan, [one.laid_out(data) for one, data in zip(examples, plan.data, strict=True)]


def _planned(plan: Plan, choice: Choice) -> Plan:
    given = [*plan.request.given, *choice.clocks]
    request = replace(plan.request, given=given, context=choice.context)
    data = lay_out([data.store for data in plan.data], request)
    chosen = "context" in plan.open_choices
    data = [replace(one, trained=replace(one.trained, chose_context=chosen)) for one in data]
    return replace(plan, request=request, data=data)


def _possible_clocks(plan: Plan) -> list[str]:
    """Those that the frames resolve and repeat. A forcing takes the trend's place."""
    stores = [data.store for data in plan.data]
    if plan.symmetries or any(s.symmetry for one in stores for s in one.manifest.splits["train"]):
        return []
    step = max(store.description.time_step or 0 for store in stores)
    seconds, year = min(map(training_seconds, stores)), year_seconds(stores[0].description)
    periods = {"time_of_day": DAY, "season": year}
    clocks = [name for name, x in periods.items() if 1.9 * step < x <= seconds / FEWEST_CYCLES]
    is_forced = bool(plan.data[0].trained.forcing_series)
    return clocks + ["trend"] * (seconds >= _YEARS_FOR_A_TREND * year and not is_forced)


def _usual_context(known: Description) -> int:
    is_yearly = (known.time_step or 0) > 0.9 * year_seconds(known)
    return _YEARLY_CONTEXT if is_yearly else _USUAL_CONTEXT


def _possible_contexts(stores: Sequence[TokenStore]) -> list[int]:
    def longest_run(store: TokenStore) -> int:
        runs = Windows(store.description, store.manifest.splits["train"], 1).runs
        return max((run.stop - run.start for run in runs), default=0)

    known = stores[0].description
    cycles = (round(period / (known.time_step or period)) for period in (DAY, year_seconds(known)))
    # One frame more than the cycle shows how the field changed at this time in the last one.
    lengths = {1, _USUAL_CONTEXT, _usual_context(known)}
    lengths |= {n + 1 for n in cycles if 2 < n <= _LONGEST_CYCLE}
    room = min(map(longest_run, stores)) // _RUN_IN_CONTEXTS
    return sorted(length for length in lengths if length <= max(1, room))


def _best(plan: Plan, examples: StoreExamples, clocks: list[str], contexts: list[int]) -> Choice:
    """Starts from the cycles and a few frames, and leaves them only for a clear gain."""
    request = replace(plan.request, drafts=True, coarse_to_fine=False)
    plan = replace(plan, request=request, base=None, origin="small", data=plan.data[:1])

    @cache
    def error(choice: Choice) -> float:
        trial = _planned(plan, choice)
        own = examples.laid_out(trial.data[0])
        model = draft_model(trial, [own], [fitted_prior(own)], num_hidden_layers=0)
        # Shorter rollouts leave room for several in a short split.
        steps = (own.most_steps(2 * _LONGEST_CYCLE, own.held_out) + 1) // 2
        return HeldOutRuns(own, steps, _SITES).scores(model)[0].error

    def improved(usual: Choice, others: Iterable[Choice]) -> Choice:
        best = min([usual, *others], key=error)
        return best if error(best) < _WORTHWHILE * error(usual) else usual

    cycles = tuple(clock for clock in clocks if clock != "trend")
    most = max(_usual_context(examples.data.store.description), contexts[0])
    usual = Choice(cycles, max(n for n in contexts if n <= most))
    best = improved(usual, [usual._replace(clocks=tuple(clocks))])
    best = improved(best, [best._replace(context=frames) for frames in contexts])
    # A long context can mimic a cycle for a while, but not far ahead.
    return improved(best, [Choice(best.clocks[len(cycles) :], usual.context)])

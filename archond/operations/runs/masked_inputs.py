"""Inputs stay exact in the journal, for runs and replays. Only an admin is shown them so."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from archond.config.environment import environment_place
from archond.errors import ArchonError
from archond.model.action import Action
from archond.model.binding import Binding
from archond.model.plan import Plan
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.values import masked_inputs
from archond.operations.base import Context
from archond.operations.runs.masked_artifacts import masker_of

Mask = Callable[[str], str]


async def mask_for(context: Context, plan: Plan, user_id: str) -> Mask:
    """If the files that hold the secrets can't be read, any text may be one."""
    try:
        return (await masker_of(context.runtime.home, plan, user_id)).mask_text
    except ArchonError:
        return lambda text: text and "(hidden)"


async def mask_for_launch(context: Context, binding: Binding) -> Mask:
    return await mask_for(context, _plan_for(binding), binding.run_as_user_id)


def _plan_for(binding: Binding) -> Plan:
    """As much of one as tells which secrets its runs have."""
    cwd = binding.launch.cwd
    return Plan("", "", cwd, cwd, "", "", environment=binding.launch.environment)


def _plan_and_user(work: Run | Request) -> tuple[Plan, str]:
    if isinstance(work, Run):
        return work.plan, work.user_id
    return work.plan or _plan_for(work.binding), work.binding.run_as_user_id


async def _masks(context: Context, works: Iterable[Run | Request]) -> dict[str, Mask]:
    """By id. Secrets that several have in common are read once."""
    by_place: dict[object, Mask] = {}
    masks = {}
    for each in works:
        plan, user_id = _plan_and_user(each)
        if (place := environment_place(plan, user_id)) not in by_place:
            by_place[place] = await mask_for(context, plan, user_id)
        masks[each.id] = by_place[place]
    return masks


async def as_shown(context: Context, runs: Sequence[Run]) -> list[Run]:
    masks = await _masks(context, (run for run in runs if run.plan.inputs or run.plan.message))
    return [_masked_run(run, masks[run.id]) if run.id in masks else run for run in runs]


async def masking_of(context: Context, made: Sequence[Request]) -> Callable[[Request], Request]:
    """Gives any of these requests as it is shown, whatever has become of it meanwhile."""
    masks = await _masks(context, made)
    return lambda request: _masked_request(request, masks[request.id])


async def shown_actions(
    context: Context, actions: Sequence[Action], about: Run | Request
) -> list[Action]:
    if context.caller.may_see_secrets:
        return [*actions]
    mask = await mask_for(context, *_plan_and_user(about))
    return [replace(action, comment=mask(action.comment)) for action in actions]


def _masked_run(run: Run, mask: Mask) -> Run:
    inputs, message = masked_inputs(run.plan.inputs, mask), mask(run.plan.message)
    return replace(run, plan=replace(run.plan, inputs=inputs, message=message))


def _masked_request(request: Request, mask: Mask) -> Request:
    binding, launch, plan = request.binding, request.binding.launch, request.plan
    command, finally_ = (each and mask(each) for each in (launch.command, binding.finally_))
    launch = replace(launch, inputs=masked_inputs(launch.inputs, mask), command=command)
    return replace(
        request,
        binding=replace(binding, launch=launch, finally_=finally_),
        event_inputs=masked_inputs(request.event_inputs, mask),
        plan=plan and replace(plan, inputs=masked_inputs(plan.inputs, mask)),
    )

"""Inputs stay exact in the journal, for runs and replays. Only an admin is shown them so."""

from collections.abc import Callable, Sequence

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


async def as_shown(context: Context, runs: Sequence[Run]) -> list[Run]:
    masks: dict[object, Mask] = {}

    async def shown(run: Run) -> Run:
        plan = run.plan
        if not (plan.inputs or plan.message):
            return run
        if (place := environment_place(plan, run.user_id)) not in masks:
            masks[place] = await mask_for(context, plan, run.user_id)
        inputs, message = masked_inputs(plan.inputs, masks[place]), masks[place](plan.message)
        return replace(run, plan=replace(plan, inputs=inputs, message=message))

    return [await shown(run) for run in runs]


async def masking_of(context: Context, made: Sequence[Request]) -> Callable[[Request], Request]:
    """Gives any of these requests as it is shown, whatever has become of it meanwhile."""
    by_place: dict[object, Mask] = {}
    masks = {}
    for each in made:
        plan, user_id = each.plan or _plan_for(each.binding), each.binding.run_as_user_id
        if (place := environment_place(plan, user_id)) not in by_place:
            by_place[place] = await mask_for(context, plan, user_id)
        masks[each.id] = by_place[place]
    return lambda request: _masked_request(request, masks[request.id])


async def shown_actions(
    context: Context, actions: Sequence[Action], about: Run | Request
) -> list[Action]:
    if context.caller.may_see_secrets:
        return [*actions]
    if isinstance(about, Run):
        mask = await mask_for(context, about.plan, about.user_id)
    else:
        plan = about.plan or _plan_for(about.binding)
        mask = await mask_for(context, plan, about.binding.run_as_user_id)
    return [replace(action, comment=mask(action.comment)) for action in actions]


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

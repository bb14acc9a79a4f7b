"""`prompt` and `command`: one turn of an agent."""

from functools import partial
from itertools import count

from archond.blocking.jobs import Reach
from archond.blocking.waiting import look_at
from archond.config.settings import run_settings
from archond.errors import Invalid
from archond.keeper.links import KeeperLost
from archond.model.step import Conversation, Output
from archond.workflow.engine.budget import forfeit_allowance, take_allowance
from archond.workflow.engine.context import Visit
from archond.workflow.engine.endings import Failure
from archond.workflow.engine.nodes.code import environment_for
from archond.workflow.engine.nodes.work import conform, with_retries
from archond.workflow.engine.resolution import fill
from archond.workflow.language.agent_options import AgentOptions
from archond.workflow.language.schema import Command, Fork, JsonSchema, Loop, Prompt, Retry

_DEFAULT_RETRY = Retry(max_attempts=2)


async def perform(visit: Visit, node: Prompt | Command) -> Output:
    return await ask(
        visit,
        prompt_of(visit, node),
        node.options,
        schema=node.output_format,
        retry=node.retry,
        session=_session(visit, node),
        must_continue=isinstance(node.context, Fork),
    )


def prompt_of(visit: Visit, node: Prompt | Command | Loop) -> str:
    commands = visit.frame.linked.commands
    if isinstance(node, Loop):
        return node.loop.prompt or commands[node.loop.command or ""]
    return node.prompt if isinstance(node, Prompt) else commands[node.command]


async def ask(
    visit: Visit,
    text: str,
    options: AgentOptions,
    *,
    schema: JsonSchema | None = None,
    retry: Retry | None = None,
    session: Conversation | None = None,
    must_continue: bool = False,
) -> Output:
    """Take a turn, in `session` if that is the same provider's, and note the new session."""
    from archond.workflow.agents.choice import choose
    from archond.workflow.agents.driver import take_turn
    from archond.workflow.agents.turn import AgentFailed, Turn

    execution, plan = visit.execution, visit.execution.run.plan
    options = options.over(visit.frame.options)
    read = partial(run_settings, execution.home, plan.project, plan.run_config)
    provider = choose(options, await look_at(Reach(plan.project, "settings"), read)).provider
    continued = session.id if session and session.provider == provider else None
    if must_continue and continued is None:
        hint = "resume a node that completed, with the same provider"
        raise Invalid(f"there is no {provider} conversation to resume", hint=hint)
    prompt = await visit.with_values(lambda: fill(visit, text).strip())
    environment, _ = await visit.with_values(partial(environment_for, visit))

    async def attempt(attempt_id: str) -> Output:
        most = await take_allowance(visit, attempt_id, options.max_budget_usd)
        turn, rows = Turn(prompt, options, schema, continued, most), count()
        has_worked = False

        def say(kind: str, text: str) -> None:
            nonlocal has_worked
            has_worked |= kind != "note"
            visit.log(kind, text, key=f"{attempt_id} {next(rows)}")

        try:
            reply = await take_turn(
                turn,
                home=execution.home,
                run=execution.run,
                env=environment,
                inherited=execution.environment,
                processes=execution.processes,
                attempt=attempt_id,
                step=visit.path,
                say=say,
            )
        except AgentFailed as failed:
            if failed.cost_usd is None and has_worked:
                forfeit_allowance(visit, attempt_id)
            visit.spend(failed.cost_usd)
            raise Failure(str(failed), failed.kind) from failed
        except KeeperLost:
            raise  # Recovery decides whether the turn is lost.
        except BaseException:
            if has_worked and not execution.processes.were_let_go:  # Else the turn goes on.
                forfeit_allowance(visit, attempt_id)
            raise
        visit.spend(reply.cost_usd)
        output = await conform(visit, await visit.keep(reply.text), schema)
        visit.memo.session = Conversation(str(provider), reply.session) if reply.session else None
        return output

    return await with_retries(visit, retry or _DEFAULT_RETRY, attempt)


def _session(visit: Visit, node: Prompt | Command) -> Conversation | None:
    frame = visit.frame
    match node.context:
        case Fork(resume=name):
            holder = frame.holder_of(name)
            source = holder.steps.get(name) if holder else None
            return source.memo.session if source else None
        case "same":
            return visit.earlier.memo.session if visit.earlier else None
        case "shared":
            return frame.session or frame.shared_session
        case None if visit.alone:
            return frame.session
    return None

"""Acting on a button in chat: check the allowlist, find the user, and call the usual operation."""

from functools import partial
from typing import Any

from archond.config.variables import variable
from archond.errors import Conflict, Forbidden, Invalid, NotFound
from archond.journal import homes, runs, users
from archond.log import log
from archond.model.user import Caller
from archond.notices.protocol import (
    NOT_ALLOWED,
    ActionResult,
    Descriptor,
    RunAction,
    Sender,
    admits,
)
from archond.operations.base import Context, Runtime
from archond.operations.runs.answers import (
    AnswerRun,
    Continuation,
    ResumeRun,
    answer_run,
    resume_run,
)
from archond.operations.runs.stopping import StopRun, cancel_run

_FOR_ANOTHER_HOME = ActionResult(
    "refused",
    reason="other_home",
    message="That press reached another archond which shares this app, so nothing was changed. "
    "Press again, or open the run.",
)


async def act(runtime: Runtime, plugin: Descriptor, action: RunAction) -> ActionResult:
    """Do what a button asks, with the rights of the person who pressed it.

    The plugin is believed only on who that was. Its platform comes from what was installed.
    """
    identity = f"{plugin.id}:{action.sender.platform_user_id}"
    if action.home and not await _shares_our_journal(runtime, action.home):
        verdict = _FOR_ANOTHER_HOME
    elif admits(variable(runtime.home, plugin.allowlist_variable), action.sender):
        context = Context(runtime, await _caller(runtime, plugin.id, action.sender))
        verdict = await _result(context, action, identity)
    else:
        verdict = NOT_ALLOWED
    log.info(
        "chat_action", by=identity, action=action.action, run_id=action.run_id, reply=verdict.status
    )
    return verdict


async def _shares_our_journal(runtime: Runtime, home: str) -> bool:
    return home == runtime.home.id or bool(
        await runtime.read(lambda tx: homes.location_of(tx, home))
    )


async def _caller(runtime: Runtime, platform: str, sender: Sender) -> Caller:
    who = platform, sender.platform_user_id
    name = (sender.display_name or "")[:100]
    user = await runtime.read(lambda tx: users.find(tx, *who))
    user = user or await runtime.commit(lambda tx: users.find_or_add(tx, *who, name))
    return Caller(via=platform, role=user.role, user_id=user.id)


async def _result(context: Context, action: RunAction, identity: str) -> ActionResult:
    try:
        return ActionResult("done", result=await _perform(context, action))
    except Forbidden as error:
        link = f"archon user link USER_ID {identity} --move"
        return ActionResult("forbidden", message=f"{error}. If that is you, run: {link}")
    except (Conflict, NotFound) as error:
        return ActionResult("refused", message=f"Thanks, but nothing was changed. {error.message}.")
    except Invalid as error:
        return ActionResult("refused", message=f"{error}.")


async def _perform(context: Context, action: RunAction) -> dict[str, Any]:
    if action.action == "cancel":
        stopped = await cancel_run(context, StopRun(action.run_id, action.response.pause_id))
        return {"kind": "cooperative", "cancelled": stopped.status == "cancelled"}
    if action.action == "resume":
        return {
            "kind": "resumed",
            **_resume_details(await resume_run(context, ResumeRun(action.run_id))),
        }

    response, choose = action.response, await _choices(context.runtime, action)
    outcome = await answer_run(
        context,
        AnswerRun(
            action.run_id, choose, response.text, response.pause_id, response.node_id, "start"
        ),
    )
    if action.action == "answer":
        return {"kind": "answered", **_resume_details(outcome)}
    if choose != ["reject"]:
        return {
            "kind": "approved",
            "type": outcome.answered_type,
            **_resume_details(outcome),
        }
    assert outcome.pause is not None
    return {
        "kind": "rejected",
        "cancelled": outcome.cancelled,
        "maxAttemptsReached": outcome.pause.max_attempts_reached,
        "writeBack": False,
        "newMode": outcome.pause.decisions_authored,
        **_resume_details(outcome),
    }


async def _choices(runtime: Runtime, action: RunAction) -> list[str]:
    if action.action == "respond":
        return [action.response.decision or ""]
    if action.action != "answer":
        return [action.action]
    # If the run has moved on to other options, the occurrence gets the answer refused.
    pause = (await runtime.read(partial(runs.get, run_id=action.run_id))).pause
    places = {f"#{at}": option.id for at, option in enumerate(pause.options if pause else ())}
    return [places.get(choice, choice) for choice in action.response.choose]


def _resume_details(outcome: Continuation) -> dict[str, bool]:
    if outcome.waiting_for:
        return {"resumed": False, "waitingForCapacity": True}
    return {"resumed": not outcome.cancelled}

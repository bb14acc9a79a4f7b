"""A poll's command as its target. A failure raises ArchonError."""

from functools import partial

from archond.config.environment import operator_environment
from archond.config.masked_values import read_with_secrets, secrets_among
from archond.errors import Invalid
from archond.keeper.processes import processes_for
from archond.keeper.stopping import stop
from archond.model.binding import Binding
from archond.model.duration import duration
from archond.model.masking.forms import Secret
from archond.model.masking.masker import NO_SECRETS
from archond.model.plan import Plan
from archond.system.marks import Mark
from archond.triggers.poll.results import Result
from archond.triggers.poll.settings import PollSettings
from archond.triggers.runtime import LoopRuntime


async def masked(runtime: LoopRuntime, poll: PollSettings, binding: Binding, error: str) -> str:
    """An error may quote a result, and that may repeat the secret that it was asked with."""
    _, secrets = await _variables(runtime, poll, binding)
    address = secrets_among({"URL": poll.url or ""})
    return NO_SECRETS.including(address + secrets).mask_text(error)


async def _variables(
    runtime: LoopRuntime, poll: PollSettings, binding: Binding
) -> tuple[dict[str, str], list[Secret]]:
    home, cwd, user_id = runtime.home, binding.launch.cwd, binding.run_as_user_id
    plan = Plan(poll.name, "", cwd, cwd, cwd, "", environment=binding.launch.environment)
    read = partial(operator_environment, home, plan, user_id)
    return await read_with_secrets(home, plan, user_id, read)


async def run_command(runtime: LoopRuntime, poll: PollSettings, binding: Binding) -> Result:
    """What it prints. It is stopped as soon as that is more than a result may have."""
    env, secrets = await _variables(runtime, poll, binding)
    async with processes_for(await runtime.keeper.link(), _marker(runtime, poll)) as processes:
        processes.mask(secrets)
        ended = await processes.run(
            ["bash", "-c", poll.command or ""],
            cwd=binding.launch.cwd,
            env=env,
            timeout=duration(poll.timeout),
            keep=poll.max_result_bytes + 1,
            stops_when_full=True,
        )
    if not ended.ok and not ended.overflowed:
        raise Invalid(f"The command {ended.reason}")
    if len(ended.stdout) > poll.max_result_bytes:
        raise Invalid(f"The result is larger than {poll.max_result_bytes // 2**20} MiB")
    return Result(ended.stdout)


async def stop_leftover_command(runtime: LoopRuntime, poll: PollSettings) -> None:
    """A keeper that was killed may have left one hanging."""
    await runtime.offload(lambda: stop(Mark(_marker(runtime, poll))))


def _marker(runtime: LoopRuntime, poll: PollSettings) -> str:
    return f"poll:{runtime.home.id}:{poll.name}"

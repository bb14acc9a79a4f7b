"""Handing one of Archon's JSON trigger files to the system's own scheduler."""

from archond.config.home import Home
from archond.journal import users
from archond.model.base import View
from archond.model.values import digest
from archond.operations.base import Context, operation
from archond.operations.triggers.fire_file import FireFile
from archond.system import native_schedules, program


class NativeSchedule(View, frozen=True):
    path: str
    config: FireFile

    def job(self, home: Home) -> native_schedules.ScheduledCommand:
        config = self.config
        key = digest([str(home.path), config.source_instance_id, config.binding.binding_id])
        trigger = [*program.installed_command(), "trigger"]
        job = native_schedules.ScheduledCommand(
            label=f"com.archon.trigger.{key}",
            argv=[*trigger, "fire", "--config", self.path],
            cwd=config.binding.launch.cwd,
            home=str(home.path),
            interval_seconds=config.schedule.interval_seconds,
            run_at_load=config.schedule.run_at_load,
        )
        stamp = home.run / f"schedule-{key}"
        return native_schedules.in_ticks(job, [*trigger, "schedule", "tick"], stamp)


class Scheduled(View, frozen=True):
    binding_id: str
    schedule: str


@operation("schedule.install", "operator")
async def install_schedule(context: Context, request: NativeSchedule) -> Scheduled:
    """Install a LaunchAgent, or a systemd user timer, that fires the file's binding."""
    runtime, binding = context.runtime, request.config.binding
    await runtime.read(lambda tx: users.get(tx, binding.run_as_user_id))
    job = request.job(runtime.home)
    await runtime.offload(
        lambda: native_schedules.install(native_schedules.system_scheduler(), job)
    )
    return Scheduled(binding.binding_id, "install")


@operation("schedule.remove", "operator")
async def remove_schedule(context: Context, request: NativeSchedule) -> Scheduled:
    """Remove the job of the file's binding, whatever its interval was."""
    job = request.job(context.runtime.home)
    await context.runtime.offload(
        lambda: native_schedules.remove(native_schedules.system_scheduler(), job)
    )
    return Scheduled(request.config.binding.binding_id, "remove")

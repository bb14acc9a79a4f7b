"""`output_type`: a copy of a step's output among the run's artifacts, with a description."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from archond.model.run import Run, Step
from archond.workflow.outputs import Output


def describe_artifact(run: Run, step: Step) -> dict[str, object]:
    output = Output.of(step)
    return {
        "nodeId": step.path,
        "outputType": step.memo["output_type"],
        "path": f"nodes/{step.path}.md",
        "runId": run.id,
        "producedAt": step.ended_at,
        "size": Path(output.file).stat().st_size if output.file else len(output.text.encode()),
    }


def write_artifact(run: Run, step: Step) -> None:
    files = {
        f"{step.path}.md": Output.of(step).read().encode(errors="surrogateescape"),
        f"{step.path}.meta.json": msgspec.json.encode(describe_artifact(run, step)),
    }
    path = Path(run.artifacts_path, "nodes")
    path.mkdir(parents=True, exist_ok=True)
    # An agent can write here too, so no link that it may have left is followed.
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for name, content in files.items():
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
            created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
            with os.fdopen(created, "wb") as file:
                file.write(content)
    finally:
        os.close(folder)

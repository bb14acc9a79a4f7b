"""What later steps can read of earlier ones: typed outputs, and the listings in Archon's shapes."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from archond.model.run import Run
from archond.model.step import Step
from archond.workflow.engine.outputs import read_whole
from archond.workflow.language.structured import as_json


def typed_artifacts(run: Run, steps: list[Step]) -> bytes:
    by_type: dict[str, list[object]] = {}
    for step in steps:
        if kind := step.memo.output_type:
            by_type.setdefault(kind, []).append(_describe(run, step))
    return msgspec.json.encode({"runId": run.id, "artifactsByType": by_type, "errors": []})


def node_outcomes(run: Run, steps: list[Step]) -> bytes:
    first = next((step.path for step in steps if step.state == "failed"), None)
    nodes = [_outcome(step) for step in steps]
    return msgspec.json.encode({"run_id": run.id, "first_failed_node": first, "nodes": nodes})


def _outcome(step: Step) -> dict[str, object]:
    outcome: dict[str, object] = {"node_id": step.path, "state": step.state}
    if step.error:
        outcome["error"] = step.error
    output = step.result
    if output.fields is not None and (document := as_json(read_whole(output))):
        outcome["output"] = msgspec.Raw(document)
    return outcome


def _describe(run: Run, step: Step) -> dict[str, object]:
    output = step.result
    return {
        "nodeId": step.path,
        "outputType": step.memo.output_type,
        "path": f"nodes/{step.path}.md",
        "runId": run.id,
        "producedAt": step.ended_at,
        "size": Path(output.file).stat().st_size if output.file else len(output.text.encode()),
    }


def write_artifact(run: Run, step: Step) -> None:
    """For `output_type`: a copy of the output among the run's artifacts, with a description."""
    files = {
        f"{step.path}.md": read_whole(step.result).encode(errors="surrogateescape"),
        f"{step.path}.meta.json": msgspec.json.encode(_describe(run, step)),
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

"""What --resume may change, and what it refuses."""

from spanqa.args import BUDGET_FLAGS
from spanqa.errors import require
from spanqa.runs.directory import RunDirectory
from spanqa.runs.settings import RunSettings, get_flags

STOPPING_FLAGS = (*BUDGET_FLAGS, "patience")
LOAD_PATH = "--load_path"


def find_changed_inputs(stored: dict[str, str], given: dict[str, str]) -> set[str]:
    """The names whose fingerprints differ, or that only one side has."""
    return {name for name, _ in stored.items() ^ given.items()}


def check_resumable(directory: RunDirectory, settings: RunSettings, question_count: int) -> None:
    stored, refusal = directory.read_settings(), f"Cannot resume {directory.path}"
    remedy = "or start a new run without --resume."
    require(
        stored.model.architecture == settings.model.architecture,
        f"{refusal}: it has another architecture. Leave out --preset, {remedy}",
    )
    old, new = map(get_flags, (stored, settings))
    changes = {n: f"--{n} {new[n]} (the run has {old[n]})" for n in new if new[n] != old[n]}
    fixed = ", ".join(text for name, text in changes.items() if name not in STOPPING_FLAGS)
    require(not fixed, f"{refusal} with {fixed}. Leave that out, {remedy}")

    changed = find_changed_inputs(stored.fingerprints, settings.fingerprints)
    # The starting weights need not be named again, and older runs did not record them.
    if LOAD_PATH not in settings.fingerprints or not directory.read_launch():
        changed.discard(LOAD_PATH)
    require(not changed, f"{refusal}: {', '.join(sorted(changed))} changed. Use the same, {remedy}")

    if changes and (metrics := directory.read_metrics()):
        check_complete(directory, is_extended=True)
        last = metrics["evaluations"][-1]
        steps_per_epoch = settings.training.get_steps_per_epoch(question_count)
        used = settings.training.get_budget_used(last["step"], steps_per_epoch, last["minutes"])
        require(
            used < 1,
            f"{refusal} with {', '.join(changes.values())}: at step {last['step']} it has used "
            "that budget. Give a larger one.",
        )


def check_complete(directory: RunDirectory, is_extended: bool = False) -> None:
    """Starting again in a directory that holds trained weights would overwrite them."""
    metrics = directory.read_metrics()
    if not metrics and not any(directory.path.glob("*.safetensors")):
        return
    needs_state = is_extended or not metrics.get("finished")
    for path in [directory.settings_path, *[directory.resume_path] * needs_state]:
        require(
            path.exists(),
            f"Cannot resume {directory.path}: {path.name} is missing. Restore it, or start a "
            "new run without --resume.",
        )

"""The change to make, as steps that every format shows alike."""

import shlex
from typing import NamedTuple

from loaderdoctor.result import Recommendation, Result
from loaderdoctor.units import plural


class Step(NamedTuple):
    instruction: str
    code: str
    language: str


def steps(advice: Recommendation) -> list[Step]:
    if not (advice.diff or advice.command):
        places = [f" ({edit.location})" if edit.location else "" for edit in advice.edits]
        return [
            Step(f"{e.instruction}{place}:", e.code, "python")
            for e, place in zip(advice.edits, places, strict=True)
        ]
    found = []
    if advice.diff:
        found.append(Step("Make this change:", advice.diff, "diff"))
    if advice.diff and advice.patch_file:
        found.append(
            Step("This command makes it for you:", shlex.join(["git", "apply", advice.patch_file]), "sh")
        )
    if advice.command:
        found.append(
            Step(f"{'Then start' if found else 'Start'} the script like this:", advice.command, "sh")
        )
    return found


def in_plain_words(result: Result) -> str:
    """For a reader who does not know a worker from a thread."""
    advice, loader = result.recommendation, result.tuned_loader
    if advice is None or loader is None:
        return ""
    changes, work = advice.settings, "run tasks" if loader.unit == "task" else "prepare batches"
    count, executor = {**loader.settings, **changes}["num_workers"], changes.get("executor")
    said = []
    if "env" in changes or "cpu_affinity" in changes:
        said.append("Loading can then use all the CPUs that the job was given.")
    if executor == "inline" or changes.get("num_workers") == 0:
        said.append(f"The loop will {work} itself: handing them to helpers costs more than the work.")
    elif (executor or loader.settings.get("executor")) == "thread" and changes.keys() & {
        "executor",
        "num_workers",
    }:
        said.append(f"{plural(count, 'thread')} inside your own process will {work} while the model trains.")
    elif executor or "num_workers" in changes:
        said.append(f"{plural(count, 'helper process')} (workers) will {work} while the model trains.")
    meanings = {
        "persistent_workers": "They stay up between epochs."
        if said or "start_method" in changes
        else "The workers stay up between epochs.",
        "main_threads": "The step's own maths uses fewer threads, and so stops fighting the loading for "
        "CPUs.",
        "worker_threads": "Each worker's maths library keeps to one CPU.",
        "prefetch_factor": "More batches are kept ready.",
        "pin_memory": "Batches go to memory that the GPU copies from faster.",
        "send_once": "The large argument is stored once, and no longer sent with each task.",
    }
    if changes.get("start_method") == "fork":
        said.append("Workers start by fork: they share your process's memory, and need no copy of the data.")
    return " ".join([*said, *(text for name, text in meanings.items() if changes.get(name))])

"""The change to make, as steps that every format shows alike."""

import re
import shlex
from typing import NamedTuple

from loaderdoctor.record.result import Loader, Recommendation, Result
from loaderdoctor.record.secrets import put_back
from loaderdoctor.record.settings import Settings, combine
from loaderdoctor.record.units import duration, plural

_FASTER_STEP, _SMALL_PART = 0.7, 0.15  # of the step before, and of the loop before
_WORKERS = " (helper processes)"
_MEANINGS = {
    "persistent_workers": "The workers will stay up between epochs.",
    "main_threads": "The maths in your loop will use fewer CPUs, and stop fighting the loading for them. "
    "Its sums may then round differently.",
    "worker_threads": "Each worker's maths library will keep to one CPU.",
    "prefetch_factor": "More batches will be kept ready.",
    "pin_memory": "Batches will go to memory that the GPU copies from faster.",
    "send_once": "The large argument will be stored once, and no longer sent with each task.",
}


class Step(NamedTuple):
    instruction: str
    code: str
    language: str


def steps(advice: Recommendation) -> list[Step]:
    if not (advice.diff or advice.command):
        return [
            Step(edit.instruction + (f" ({edit.location}):" if edit.location else ":"), edit.code, "python")
            for edit in advice.edits
        ]
    # Without a cure, a new number of workers is most of the gain, and a flag's is set by the command.
    command_leads = not advice.cures and "num_workers" in advice.settings and not _sets_a_count(advice.diff)
    patch = []
    if advice.diff:
        is_second = command_leads and advice.command
        patch.append(
            Step("Also make this change:" if is_second else "Make this change:", advice.diff, "diff")
        )
    if advice.diff and advice.patch_file:
        instruction = "This makes it for you, from where you ran loaderdoctor (-R undoes it):"
        patch.append(Step(instruction, shlex.join(["git", "apply", advice.patch_file]), "sh"))
    if not advice.command:
        return patch
    opening = "That is only part of the fix. Also start" if patch and not command_leads else "Start"
    command = Step(
        f"{opening} the script like this, every time{put_back(advice.command)}:", advice.command, "sh"
    )
    return [command, *patch] if command_leads else [*patch, command]


def _sets_a_count(diff: str | None) -> bool:
    removed, added = (
        re.findall(r"workers\W+(\d+)", "".join(re.findall(rf"(?m)^{sign} .*", diff or "")))
        for sign in ("-", r"\+")
    )
    return any(count != "0" and count not in removed for count in added)


def in_plain_words(result: Result) -> str:
    """For a reader who does not know a worker from a thread."""
    advice, loader = result.recommendation, result.tuned_loader
    if advice is None or loader is None:
        return ""
    changes = advice.settings
    cures = [cure for cure in result.cures if not cure.left_out_because]
    said = [f"{cure.summary}." for cure in cures if not cure.other_loader]
    if names := dict.fromkeys(cure.other_loader for cure in cures if cure.other_loader):
        said.append(f"The patch cures {' and '.join(names)} too.")
    said += [_about_cpus(changes), _about_helpers(loader, changes)]
    if changes.get("start_method") == "fork":
        said.append("With fork, the workers will share your process's memory, and need no copy of the data.")
    said += [text for name, text in _MEANINGS.items() if changes.get(name)]
    for other in result.advised_others:
        if helpers := _about_helpers(other, advice.loaders[other.key]):
            is_new = helpers not in said
            said.append(
                f"For {other.name}: {helpers[0].lower()}{helpers[1:]}"
                if is_new
                else f"The same goes for {other.name}."
            )
    text = " ".join(filter(None, [*said, _about_the_step(result), _about_imports(advice)]))
    return text if "helper process" in text else text.replace(" workers will", f" workers{_WORKERS} will", 1)


def _about_cpus(changes: Settings) -> str:
    gain = "loading can use all the CPUs that the job was given."
    if "env" in changes:
        return f"Without {' and '.join(changes['env'])}, {gain}"
    return f"With this, {gain}" if "cpu_affinity" in changes else ""


def _about_helpers(loader: Loader, changes: Settings) -> str:
    work = "run the tasks" if loader.traits.sends_tasks else "prepare batches"
    after = combine(loader.settings, changes)
    if not changes.keys() & {"executor", "num_workers"}:
        return ""
    if after["executor"] == "inline":
        return (
            f"The loop will {work} itself: handing them to {loader.traits.helpers} costs more than the work."
        )
    count = after["num_workers"]
    if after["executor"] == "thread":
        helpers = f"{plural(count, 'helper')} inside your own process (thread{'s' * (count > 1)})"
    else:
        helpers = f"{plural(count, 'helper process')} (worker{'s' * (count > 1)})"
    return f"{helpers} will {work} while the model {'trains' if loader.trains or loader.tuned else 'runs'}."


def _about_the_step(result: Result) -> str:
    """Else a gain that is larger than the wait would look like a mistake."""
    baseline, best = result.baseline, result.advised_trial
    if baseline is None or best is None or not best.step_seconds:
        return ""
    before, after = baseline.step_seconds, best.step_seconds
    if after > _FASTER_STEP * before or before - after < _SMALL_PART * baseline.seconds_per_batch:
        return ""
    return f"The step, your loop's own work, gets faster too: from {duration(before)} to {duration(after)}."


def _about_imports(advice: Recommendation) -> str:
    names = re.findall(r"(?m)^\+ (?:import|from) (threadpoolctl|loaderdoctor)", advice.diff or "")
    unsaid = [name for name in dict.fromkeys(names) if not any(name in line for line in advice.verify)]
    return f"The script will need {' and '.join(unsaid)} wherever it runs." if unsaid else ""

"""What differs between the places where two results were measured."""

from loaderdoctor.record.result import Loader, Result
from loaderdoctor.record.secrets import are_the_same_command
from loaderdoctor.record.settings import describe

CPU, CPUS, GPUS, PYTHON, TORCH, SYSTEM, VARIABLES = (
    *("CPU", "Usable CPUs", "GPUs", "Python", "torch", "System", "Thread variables"),
)


def _facts(result: Result) -> dict[str, str]:
    machine = result.machine
    return {
        SYSTEM: machine.platform,
        CPU: machine.cpu_model,
        CPUS: f"{machine.usable_cpus:g}",
        GPUS: ", ".join(machine.gpus) or "none",
        PYTHON: ".".join((result.python or "").split(".")[:2]),
        TORCH: result.torch or "",
        VARIABLES: " ".join(f"{name}={value}" for name, value in sorted(machine.variables.items())) or "none",
    }


def _loader(loader: Loader) -> dict[str, str]:
    return {
        "Dataset": loader.dataset,
        "Settings": describe(loader.settings),
        "Batch size": str(loader.batch_size or ""),
    }


def _differing(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """A fact that one side does not state is no difference."""
    return {
        name: f"{name}: {old[name]} before, {new[name]} now."
        for name in old
        if old[name] and new[name] and old[name] != new[name]
    }


def of_machines(old: Result, new: Result) -> dict[str, str]:
    return _differing(_facts(old), _facts(new))


def of_commands(old: Result, new: Result) -> dict[str, str]:
    if are_the_same_command(old.command, new.command):
        return {}
    return _differing({"Command": " ".join(old.command)}, {"Command": " ".join(new.command)})


def of_loaders(old: Loader, new: Loader) -> dict[str, str]:
    return _differing(_loader(old), _loader(new))

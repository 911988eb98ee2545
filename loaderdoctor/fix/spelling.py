"""Spells a setting as the user's own line would: each framework and pool has its names."""

from loaderdoctor.record.result import Loader

_LOADER_NAMES = {"start_method": "multiprocessing_context"}


def is_executor(loader: Loader) -> bool:
    """Whether it is one of concurrent.futures', and not one of multiprocessing's."""
    return "Executor" in loader.call


def argument(loader: Loader, setting: str, value: object) -> str:
    if loader.traits.tuned_as == "pool":
        if setting == "start_method":
            return f'mp_context=multiprocessing.get_context("{value}")'
        return f"{'max_workers' if is_executor(loader) else 'processes'}={value}"
    name = _LOADER_NAMES.get(setting, setting)
    prefix = "dataloader_" if loader.call == "TrainingArguments" else ""
    return f"{prefix}{name}=" + (f'"{value}"' if isinstance(value, str) else repr(value))

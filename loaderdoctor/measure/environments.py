"""How much of a loop goes to simulators that a library steps one after another."""

from collections import Counter

from loaderdoctor.measure.recording import Frame, Recording
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.record.base import Location
from loaderdoctor.record.step import Environment

_IN_TURN = {"dummy_vec_env.py": "DummyVecEnv", "sync_vector_env.py": "SyncVectorEnv"}
_FEWEST_SAMPLES = 20


def environment(recording: Recording, loop: Loop) -> Environment | None:
    stacks = [one for one in recording.sampled if one.pid == loop.pid and one.frames]
    by_runner: dict[tuple[str, Frame], int] = Counter()
    lines = Counter[tuple[str, int]]()
    for stack in stacks:
        runners = [_IN_TURN.get(frame.file.rpartition("/")[2], "") for frame in stack.frames]
        if runner := next(filter(None, runners), None):
            by_runner[runner, stack.frames[0]._replace(line=0)] += stack.weight
            own = [one for one in stack.frames[runners.index(runner) :] if is_user_file(one.file)]
            lines.update({(one.file, one.line): stack.weight for one in own[-1:]})
    if not by_runner:
        return None
    (runner, root), weight = max(by_runner.items(), key=lambda pair: pair[1])
    of_the_thread = sum(one.weight for one in stacks if one.frames[0]._replace(line=0) == root)
    if of_the_thread < _FEWEST_SAMPLES:
        return None
    places = (
        Location(file=file, line=line, source=recording.source_lines.get((file, line), ""))
        for (file, line), its_weight in lines.most_common(1)
        if its_weight >= weight / 4
    )
    return Environment(runner=runner, share=weight / of_the_thread, location=next(places, None))

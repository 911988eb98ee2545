"""From the first run's events to what happened inside the tuned loop."""

import functools

from loaderdoctor.measure.faults import contained
from loaderdoctor.measure.inside import delays, device, dissection, growth, lines, repeats
from loaderdoctor.measure.inside.over_time import over_time
from loaderdoctor.measure.recording import Recording, first, location
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.probe.protocol import events
from loaderdoctor.record.inside import HotLine, Inside, Order
from loaderdoctor.record.result import Horizon, Loader

DATA_CHECKS = "the checks for repeated data"


def look_inside(recording: Recording, loader: Loader, whole: Loop, scored: Loop, horizon: Horizon) -> Inside:
    """Times come from the `scored` part of the loop, and all else from the `whole` of it."""
    inside = Inside()
    attempt = functools.partial(contained, inside.faults)
    with attempt("the slow lines"):
        inside.hot_lines = lines.hot_lines(recording, whole)
    with attempt("the count of open files"):
        inside.descriptors = growth.descriptors(recording, whole)
    with attempt("the lines that wait for the GPU"):
        inside.device_waits, inside.pageable_copies = device.device_lines(recording, whole)
    with attempt("what grows or slows down over time"):
        inside.over_time = over_time(recording, loader, scored, horizon, inside.hot_lines)
    if inside.hot_lines:
        inside.sampled_by = "in-process" if recording.tracing_refused else "py-spy"
    if not loader.traits.has_dataset:
        return inside
    graph = first(one for one in recording.of(events.Graph, key=loader.key) if one.parent == whole.pid)
    if graph:
        order = graph.ordering
        inside.file_systems = graph.file_systems
        inside.collate, inside.collated_at = graph.collate, location(graph.collate_site)
        inside.sampler, inside.sampled_at = order["sampler"], location(order["sampler_site"])
        inside.order = Order(
            shuffled_by=order["shuffled_by"],
            has_set_epoch=order["has_set_epoch"],
            is_a_subset=order["is_a_subset"],
        )
    if batch := first(recording.of(events.FirstBatch, pid=whole.pid, loop=whole.key)):
        inside.batch_tensors, inside.batch_pickle = batch.tensors, batch.pickled
    with attempt("the traced samples"):
        look_at_the_code(recording, whole, inside, inside.hot_lines)
        inside.set_up_at = dissection.set_up_lines(recording, loader.key)
    with attempt("the delays of single batches"):
        inside.sampler_seconds = delays.sampler_seconds(recording, whole, horizon)
        inside.hand_over_seconds = delays.hand_over_seconds(whole)
        inside.batches_per_worker = delays.batches_per_worker(whole)
        inside.first_batch = delays.first_batch(recording, whole, horizon)
        inside.stragglers = delays.stragglers(recording, scored)
        inside.pauses = delays.pauses(recording, scored, graph.tracked_objects if graph else 0)
    with attempt("the workers' memory"):
        inside.copied = growth.copied(recording, loader, graph.heaps) if graph else []
        inside.worker_load = growth.worker_load(recording, whole)
    with attempt(DATA_CHECKS):
        inside.filled = growth.filled(recording, whole)
        inside.iterators = repeats.iterators(recording, whole)
        may_reseed = not graph or graph.may_reseed
        inside.generators = repeats.generators(recording, whole, loader.stream, may_reseed)
        inside.order.draws, inside.order.reached = repeats.reach(whole)
        inside.order.repeated = repeats.repeated_opening(recording, whole)
    return inside


def look_at_the_code(recording: Recording, loop: Loop, inside: Inside, sampled: list[HotLine]) -> None:
    """Adds what is still missing of a fetch's lines, transforms and traced samples."""
    known = {line.part for line in inside.hot_lines}
    inside.hot_lines += [line for line in sampled if line.part not in known]
    inside.transforms = inside.transforms or lines.transforms(recording, loop)
    inside.unpaired = inside.unpaired or lines.unpaired(recording, loop)
    inside.dissection = inside.dissection or dissection.read(recording, loop)
    inside.stores = dissection.hdf5_arrays(inside.dissection)
    if inside.dissection and not inside.hottest("read"):
        inside.hot_lines += dissection.hot_lines(inside.dissection)
    if inside.hot_lines:
        inside.sampled_by = inside.sampled_by or ("in-process" if recording.tracing_refused else "py-spy")

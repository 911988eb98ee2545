"""From the first run's events to what happened inside the tuned loop."""

from loaderdoctor.measure.inside import delays, device, growth, lines, repeats
from loaderdoctor.measure.recording import Recording, location
from loaderdoctor.measure.timeline import Loop
from loaderdoctor.record.inside import Inside, Order
from loaderdoctor.record.result import Horizon, Loader


def look_inside(recording: Recording, loader: Loader, whole: Loop, scored: Loop, horizon: Horizon) -> Inside:
    """Times come from the `scored` part of the loop, and all else from the `whole` of it."""
    hot_lines = lines.hot_lines(recording, whole)
    inside = Inside(hot_lines=hot_lines, descriptors=growth.descriptors(recording, whole))
    inside.device_waits, inside.pageable_copies = device.device_lines(recording, whole)
    if hot_lines:
        inside.sampled_by = "in-process" if recording.tracing_refused else "py-spy"
    if loader.kind != "loader":
        return inside
    graph = (recording.of("graph", key=loader.key, parent=whole.pid) or [{}])[0]
    batch = (recording.of("first_batch", pid=whole.pid, loop=whole.key) or [{}])[0]
    inside.file_systems = graph.get("file_systems", [])
    inside.transforms, inside.stores = lines.transforms(recording, whole)
    inside.collate, inside.collated_at = graph.get("collate", ""), location(graph.get("collate_site"))
    inside.sampler, inside.sampled_at = graph.get("sampler", ""), location(graph.get("sampler_site"))
    inside.sampler_seconds = delays.sampler_seconds(recording, whole, horizon)
    inside.hand_over_seconds = delays.hand_over_seconds(whole)
    inside.batch_tensors, inside.batch_pickle = batch.get("tensors", 0), batch.get("pickled", 0)
    inside.batches_per_worker = delays.batches_per_worker(whole)
    inside.stragglers = delays.stragglers(recording, scored)
    inside.pauses = delays.pauses(recording, scored, graph.get("tracked_objects", 0))
    inside.copied = growth.copied(recording, loader, graph.get("heaps", []))
    inside.filled = growth.filled(recording, whole)
    inside.iterators = repeats.iterators(recording, whole)
    inside.generators = repeats.generators(recording, whole, loader.stream, graph.get("may_reseed", True))
    inside.order = Order(
        shuffled_by=graph.get("shuffled_by"),
        has_set_epoch=graph.get("has_set_epoch", False),
        repeated=repeats.repeated_opening(recording, whole),
    )
    return inside

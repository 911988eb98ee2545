"""The share of a loop for which the GPU stood idle while the host was loading, by its own account."""

from typing import NamedTuple


class Idle(NamedTuple):
    """A trial scores only a stretch of its batches, and a busy machine may hold up any of the others."""

    share: float  # of the whole loop
    least: float  # of any stretch that is as long as the scored one
    most: float

    @classmethod
    def of(cls, loading, busy, scored=None):
        ended = max(end for _, end in busy)
        loading = [span for span in loading if span[1] <= ended]
        starts = range(len(loading) - scored + 1) if scored else ()
        shares = [idle_share(one, busy) for one in (loading, *(loading[n : n + scored] for n in starts))]
        return cls(shares[0], min(shares), max(shares))

    def distance_to(self, measured):
        return max(0, self.least - measured, measured - self.most)


def idle_share(loading, busy):
    """Both are spans on one clock. It starts after the first step, which may compile."""
    busy = merged(busy)
    loading = [span for span in loading[2:] if span[1] <= busy[-1][1]]
    hidden = sum(max(0, min(end, b) - max(start, a)) for start, end in loading for a, b in busy)
    return (sum(end - start for start, end in loading) - hidden) / (loading[-1][1] - loading[0][0])


def merged(spans):
    whole = []
    for start, end in sorted(spans):
        if whole and start <= whole[-1][1]:
            whole[-1][1] = max(end, whole[-1][1])
        else:
            whole.append([start, end])
    return whole


def from_trace(trace):
    """The two kinds of span in a trace that torch.profiler has exported."""

    def spans(*kinds, name=None):
        events = [event for event in trace["traceEvents"] if event.get("cat") in kinds]
        return [(e["ts"], e["ts"] + e["dur"]) for e in events if name in (None, e["name"])]

    return spans("user_annotation", name="loading"), spans("kernel", "gpu_memcpy")

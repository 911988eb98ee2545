import io
from collections import deque

import numpy as np
import pandas
import pyarrow
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from loaderdoctor.measure.recording import Recording
from loaderdoctor.probe.inspect.state import summarise_all
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.plan import AUDIT
from loaderdoctor.probe.values.fields import fields_of
from loaderdoctor.record.result import Horizon, Machine, Reason
from loaderdoctor.record.settings import combine
from loaderdoctor.report.proof import about_the_data
from loaderdoctor.verify.audits import Audit, Epoch, read_audits
from loaderdoctor.verify.data_check import Controls, check_data
from loaderdoctor.verify.rehearsal import Outcome, Pair, match_loaders
from loaderdoctor.verify.sameness import differences
from tests.unit.simulation import INLINE, Script, of_rank


def audit(batches=(), samples=100, indices=None, shares=None, whole=True, key="k", loop="for", **settings):
    """`shares` make it a stream: each worker's samples."""
    facts = {"is_stream": bool(shares), "samples": None if shares else samples}
    began = events.AuditedPass(id=1, summary=summarise_all({}), shuffles=False, is_played=False, **facts)
    epoch = Epoch(began, 25, events.AuditedEnd(id=1, summary=began.summary, is_whole=whole))
    for key_of_indices, batch in zip(indices or range(len(batches)), batches, strict=True):
        epoch.batches.append(events.Delivered(id=1, indices=key_of_indices, fields=fields_of(batch)))
    for worker, share in enumerate(shares or ()):
        epoch.by_worker[worker] = [fields_of(sample, "sample") for sample in share]
    return Audit(key, combine(INLINE, settings), [epoch], [f"{key}@{loop}"], asks_for_worker=True)


def check(before, after, control=None, machine=None, horizon=None, unmoved=None):
    horizon = horizon or Horizon(batches=25, epochs=1, epochs_known=True)
    controls = Controls(lambda _: control or before, lambda: unmoved or before)
    return check_data(before, after, controls, machine or Machine(), horizon)


def batch(number, **changes):
    return {"x": np.full((2, 3), number, np.float32), "y": np.array([number]), **changes}


PLAIN = [batch(0), batch(1), batch(2)]


@pytest.mark.parametrize(
    ("second", "how", "field", "after"),
    [
        (batch(1, x=np.ones((3, 2), np.float32)), "shape", "batch['x']", "[3, 2]"),
        (batch(1, y=np.array([1], np.uint64)), "dtype", "batch['y']", "uint64"),
        (batch(1, y=np.array([7])), "values", "batch['y']", ""),
        ({"image": batch(1)["x"], "y": np.array([1])}, "shape", "batch['x']", "missing"),
    ],
)
def test_the_first_batch_and_field_that_differ_and_how(second, how, field, after):
    first = check(audit(PLAIN), audit([batch(0), second, batch(9)])).difference
    assert (first.batch, first.how, first.field, first.after) == (2, how, field, after)


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [
        ([1.0, np.nan], [1.0, 0.0], True),
        ([1.0, -np.inf], [1.0, 0.0], True),
        ([1.7e9, 0.5], [1.7e9, 0.0], True),
        ([1.7e9, 0.5, np.nan], [1.7e9 + 100, 0.5 + 1e-7, np.nan], False),
    ],
)
def test_only_rounding_passes_for_rounding(before, after, differs):
    sides = (audit([np.array(one, np.float32)]) for one in (before, after))
    assert bool(check(*sides).hazard) == differs


def test_a_large_field_is_judged_in_all_its_pieces():
    large = torch.randn(4, 1 << 15, generator=torch.Generator().manual_seed(0))
    ((*_, span),) = fields_of(large)
    assert span == pytest.approx([large.min().item(), large.mean().item(), large.max().item()], abs=1e-6)
    assert not list(differences(fields_of(large), fields_of(large * (1 + 2e-7))))
    assert list(differences(fields_of(large), fields_of(large[[1, 0, 2, 3]])))


@pytest.mark.parametrize(("shift", "differs"), [(1e-6, False), (1.25, True)])
def test_a_timestamp_that_is_off_by_a_second_is_no_rounding(shift, differs):
    assert bool(check(audit([np.array([1.7e9])]), audit([np.array([1.7e9 + shift])])).hazard) == differs


def test_order_and_count():
    assert check(audit(PLAIN), audit(PLAIN[::-1], indices=[2, 1, 0])).difference.how == "order"
    first = check(audit(PLAIN), audit(PLAIN, samples=96)).difference
    assert (first.how, first.before, first.after) == ("count", "100 samples", "96 samples")


def test_other_indices_for_the_same_batches_and_another_order_of_keys_are_no_difference():
    turned = [dict(reversed(one.items())) for one in PLAIN]
    found = check(audit(PLAIN), audit(turned, indices=[7, 8, 9]))
    assert (found.verdict, found.compared) == ("identical", 3)


def drawn(seed, change=lambda x: x, losses=(), **settings):
    draws = np.random.default_rng(seed).random((10, 4, 8), np.float32)
    found = audit([batch(number, x=change(x)) for number, x in enumerate(draws)], **settings)
    found.trains, found.losses = True, list(losses)
    return found


@pytest.mark.parametrize(
    ("change", "how"),
    [
        (lambda x: x * 255, "values"),
        (lambda x: x * 2 - 1, "values"),
        (np.zeros_like, "values"),
        (np.float16, "dtype"),
        (np.transpose, "shape"),
    ],
)
def test_a_field_that_no_seed_fixes_is_compared_by_type_shape_and_range(change, how):
    assert check(drawn(1), drawn(2, change), drawn(3)).difference.how == how


@given(st.integers(0, 10**6))
def test_a_field_that_no_seed_fixes_is_never_called_the_same(seed):
    found = check(drawn(seed), drawn(seed + 1), drawn(seed + 2))
    assert found.hazard.because is Reason.UNCHECKED and "batch['x'] differs between" in found.hazard.reason


@pytest.mark.parametrize(
    ("before", "after", "is_ignored"),
    [(range(10), range(10), True), (range(10), range(1, 11), False), ([0] * 10, [0] * 10, False)],
)
def test_equal_losses_show_that_the_model_ignores_such_a_field(before, after, is_ignored):
    found = check(drawn(1, losses=before), drawn(2, losses=after), drawn(3))
    assert found.verdict == ("same-samples" if is_ignored else None)


@pytest.mark.parametrize(("scale", "verdict"), [(1, "same-samples"), (1.01, "different")])
def test_other_workers_may_draw_other_numbers_if_the_old_workers_give_the_old_ones(scale, verdict):
    before, after = drawn(1), drawn(2, lambda x: x * scale, num_workers=2)
    controls = Controls(lambda other: drawn(3) if other else before, lambda: drawn(1, lambda x: x * scale))
    assert check_data(before, after, controls, Machine(), Horizon(batches=25, epochs=1)).verdict == verdict


def test_a_difference_is_no_verdict_without_its_control_run():
    controls = Controls(lambda _: None, lambda: None)
    found = check_data(drawn(1), drawn(2), controls, Machine(), Horizon(batches=25, epochs=1))
    assert found.hazard.because is Reason.UNCHECKED


class Slotted:
    __slots__ = ("hidden",)


class Derived(Slotted):
    __slots__ = ("shown",)

    def __init__(self, hidden):
        self.hidden, self.shown = hidden, 0


def nested(value, depth):
    return nested([value], depth - 1) if depth else value


@pytest.mark.parametrize(
    "wrap",
    [
        Derived,
        lambda x: deque([x]),
        lambda x: nested(torch.from_numpy(x), 12),
        lambda x: np.array([x, x[1:]], object),
        lambda x: scipy.sparse.csr_matrix(x + 1),
        lambda x: pyarrow.table({"x": x}),
        lambda x: pandas.DataFrame({f"column {x.sum()}": [0]}),
        lambda x: Image.new("L", (2, 3) if x.any() else (3, 2)),
        lambda x: io.BytesIO(x.tobytes()),
        lambda x: np.ma.array(np.ones(len(x)), mask=x > 0, fill_value=1),
        lambda x: torch.nested.nested_tensor([torch.from_numpy(x), torch.ones(2)], layout=torch.jagged),
        lambda x: torch.from_numpy(x).to_sparse(),
    ],
)
def test_one_changed_value_shows_in_any_kind_of_batch(wrap):
    def holding(value):
        cells = np.zeros(5000, np.float32)
        cells[2500] = value
        return audit([wrap(cells)])

    assert check(holding(0), holding(0)).verdict == "identical"
    assert check(holding(0), holding(1)).verdict == "different"


def test_a_batch_that_cannot_be_looked_into_is_not_called_the_same():
    found = check(*(audit([batch(0, x=(number for number in range(n)))]) for n in (1, 2)))
    assert found.hazard.because is Reason.UNCHECKED and "cannot see into batch['x']" in found.hazard.reason


def test_a_last_batch_that_differs():
    before, after = audit(PLAIN), audit(PLAIN)
    for side, rows in ((before, 1), (after, 2)):
        side.epochs[0].last = events.Delivered(id=1, indices=9, fields=fields_of(np.ones(rows)), is_last=True)
    first = check(before, after).difference
    assert (first.batch, first.how) == (25, "shape")


@given(st.permutations(range(24)), st.integers(2, 4), st.sampled_from(["none", "drop", "repeat", "swap"]))
def test_a_stream_may_be_shared_out_in_any_order_but_not_changed(order, workers, fault):
    samples = [(number, -number) for number in order]
    if fault == "swap":
        samples[:2] = [(samples[0][0], samples[1][1]), (samples[1][0], samples[0][1])]
    samples = {"drop": samples[1:], "repeat": [samples[1], *samples[1:]]}.get(fault, samples)
    after = audit(shares=[samples[n::workers] for n in range(workers)], num_workers=workers)
    found = check(audit(shares=[[(number, -number) for number in range(24)]]), after)
    assert found.verdict == ("same-samples" if fault == "none" else "different")


def test_what_was_not_compared_is_not_called_the_same():
    before = audit(shares=[range(20)], whole=False)
    after = audit(shares=[range(100, 120), range(200, 220)], whole=False, num_workers=2)
    after.share_steps = {"read the count"}
    outcome = Outcome([Pair(None, "stream", before, after, check(before, after))])
    assert "same" not in about_the_data(outcome.verdict, outcome.compared)
    assert outcome.harmed[0][1].because is Reason.UNCHECKED


@pytest.mark.parametrize(
    ("limit", "outlives", "epochs", "is_safe"),
    [(1024, False, 99, True), (100, False, 1, False), (1024, True, 99, False), (1024, True, 2, True)],
)
def test_kept_batches_are_a_danger_only_where_a_limit_is_in_reach(limit, outlives, epochs, is_safe):
    after = audit(PLAIN, num_workers=2)
    after.kept = [events.Kept(id=1, descriptors=2, size=64, outlives_pass=outlives)]
    horizon = Horizon(batches=25, epochs=epochs, epochs_known=True)
    found = check(audit(PLAIN), after, machine=Machine(open_files_limit=limit), horizon=horizon)
    assert (found.hazard is None) == is_safe


def with_state(found, *values, first_batch=0):
    """Adds a cut pass, in which Data.place has those values from one fetch to the next."""
    epoch = audit([batch(first_batch)], shares=[[0]] if found.is_stream else None).epochs[0]
    epoch.ended.is_cut = True
    for value in values:
        summary = summarise_all({"Data.place": value})
        epoch.looks[1].append(events.FetchState(pass_id=1, summary=summary, global_generators={}))
    epoch.began.summary = epoch.ended.summary = epoch.looks[1][0].summary
    return epoch


@pytest.mark.parametrize(
    ("place", "first_batch", "unread", "is_safe"),
    [(0, 0, False, True), (9, 9, False, False), (9, 9, True, True), (0, 9, False, True)],
)
def test_a_stream_that_keeps_its_place(place, first_batch, unread, is_safe):
    before, after = audit(shares=[[0]]), audit(shares=[[0]], num_workers=1)
    for side in (before, after):
        second = with_state(side, place, place + 1, place + 2, first_batch=first_batch)
        side.epochs = [with_state(side, 0, 1, 2), second]
        side.unread = {"Data.place"} if unread else set()
    assert (check(before, after).hazard is None) == is_safe


@pytest.mark.parametrize("unread", [False, True])
def test_a_change_that_only_the_longer_first_run_saw(unread):
    before, after = audit(), audit(num_workers=2)
    for side in (before, after):
        side.epochs = [with_state(side, 0, 0), with_state(side, 0, 0)]
    before.changed_in_first_run, before.unread = ["Data.place"], {"Data.place"} if unread else set()
    assert (check(before, after).hazard is None) == unread


def test_loaders_are_matched_across_an_edit_that_adds_one():
    before = [audit(key="train", loop="a"), audit(key="val", loop="b")]
    after = [audit(key="warm", loop="c"), audit(key="edited", loop="a"), audit(key="val", loop="d")]
    assert [twin.key for _, twin in match_loaders(before, after)] == ["edited", "val"]


@pytest.mark.parametrize("look_up", [dict.__getitem__, dict.get])
def test_a_dict_with_dotted_keys_is_compared_like_a_plain_one(look_up):
    dotted = type("Dotted", (dict,), {"__getattr__": look_up})
    assert fields_of(dotted(batch(1, dtype="rgb"))) == fields_of(batch(1, dtype="rgb"))


@pytest.mark.parametrize(
    ("steps", "is_safe"),
    [
        ([], False),
        (["read the count"], True),
        (["read the count", "rounded down"], False),
        (["read the count", "rounded down", "took the remainder"], True),
    ],
)
def test_a_stream_that_is_too_long_to_count_must_be_seen_to_share_out_all(steps, is_safe):
    after = audit(shares=[range(20), range(200, 220)], whole=False, num_workers=2)
    after.share_steps = set(steps)
    found = check(audit(shares=[range(20)], whole=False), after)
    assert (found.hazard is None) == is_safe and found.doubt


def test_each_rank_is_read():
    (lowest,) = (recorded := Script(batches=3).events(INLINE, AUDIT))[:1]
    recorded += [of_rank(1, event) for event in recorded]
    recorded += [events.Rank(rank=n, world=2, splits_model=False, pid=lowest.pid + n * 10**6) for n in (1, 0)]
    ranks = read_audits(Recording(recorded))
    assert [(rank, audits[0].epochs[0].began.pid // 10**6) for rank, audits in ranks.items()] == [
        (0, 0),
        (1, 1),
    ]

"""Builds the evidence of one slow line, and asks for its advice."""

from loaderdoctor import stores
from loaderdoctor.record.base import Location
from loaderdoctor.record.dissection import Dissection, LineWork, StoreSeen
from loaderdoctor.stores.evidence import Evidence


def advice_for(source, *calls, names=(), store=None, read=0, delivered=100, traced=True, turns=1, **more):
    """`calls` are the stack beneath the line, outermost first. `store` is a class's name and its facts."""
    place = Location(file="train.py", line=1, source=source)
    work = {"share": 1, "runs": 1, "samples": 9, "results": 9, "turns": turns, "last_line": 1}
    line = LineWork(location=place, names=list(names), read=read, **work)
    seen = [StoreSeen(kind=store[0], facts=store[1])] if store else []
    draws = line.follows_a_draw = "fixed_length" not in more
    whole = Dissection(samples=9, entries=9, delivered=delivered, draws=draws, lines=[line], stores=seen)
    return stores.cure_for(Evidence(place, dict.fromkeys(calls, 1.0), whole if traced else None, **more))


def words_for(*args, **keywords):
    advice = advice_for(*args, **keywords)
    return advice.text if advice else None

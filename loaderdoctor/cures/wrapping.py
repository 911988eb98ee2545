"""What the cures that wrap a loader's dataset have in common."""

import json

from loaderdoctor.cures.survey import Survey
from loaderdoctor.fix.calls import Wrap
from loaderdoctor.fix.editing import Editing, Rewrite
from loaderdoctor.probe.protocol.survey import Pipeline


def wrapped_in(survey: Survey, pipeline: Pipeline, helper: str, own: list[str], why: str) -> Rewrite:
    """`own` are the arguments that only this helper takes."""
    form, field = [], pipeline["field"]
    if pipeline["attribute"] != "transform":
        form.append(f'attribute="{pipeline["attribute"]}"')
    if field != 0:
        form.append(f"field={json.dumps(field) if field else None}")
    only = [f'only="{pipeline["dataset"]}"'] if survey.found.later["builds_other_loaders"] else []

    def write(editing: Editing) -> None:
        editing.call_of(survey.model.loader).wrap_dataset(Wrap(helper, own, form, only, why))

    return write

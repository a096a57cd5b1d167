"""The form in which a run records its features' definitions.

It is stored for good, so it is spelled out here and does not follow the classes' names or fields.
What a definition leaves at its default is left out: a new option then changes no stored form.
"""

import json

from featurestore.features.definitions import (
    Age,
    Ahead,
    Calendar,
    Custom,
    Definition,
    Degrees,
    Derived,
    External,
    ExternalError,
    Feature,
    Lag,
    LastDay,
    Lead,
    RunAge,
    State,
    Sun,
    Window,
)
from featurestore.project import Duration, Project

Form = dict[str, str | float]


def stored_form(feature: Feature, project: Project) -> Form:
    """Differs when the same name would stand for other numbers."""
    form = _form(feature.definition)
    form.update(unit=feature.unit, interval=project.interval.seconds)
    return {key: part for key, part in form.items() if part is not None}


def _form(definition: Definition) -> dict[str, str | float | None]:
    match definition:
        case State(subject=subject, measure=measure, statistic=statistic, steps=steps):
            return {"kind": f"state {statistic}", "of": f"{subject}.{measure}", "steps": steps}
        case Lag(subject=subject, measure=measure, span=span, degrees=degrees):
            of = f"{subject}.{measure}"
            return {"kind": "lag", "of": of, "span": _span(span), "degrees": _degrees(degrees)}
        case Window(measure=measure, statistic=statistic, steps=steps, degrees=degrees):
            kind, of = f"window {statistic}", f"weather.{measure}"
            ahead = definition.ahead or None
            return {
                "kind": kind,
                "of": of,
                "steps": steps,
                "ahead": ahead,
                "degrees": _degrees(degrees),
            }
        case LastDay():
            return {"kind": "last day"}
        case Calendar(field=field, span=span):
            return {"kind": "calendar", "of": field, "span": _span(span)}
        case Lead():
            return {"kind": "lead"}
        case Age(subject=subject):
            return {"kind": "age", "of": subject}
        case RunAge(measure=measure):
            return {"kind": "run age", "of": None if measure == "temperature" else measure}
        case External(source=source, like=like, ahead=ahead):
            return {"kind": "external", "of": source, "like": _nested(like), "ahead": ahead or None}
        case ExternalError(source=source, steps=steps):
            return {"kind": "external error", "of": source, "steps": steps}
        case Sun(quantity=quantity, locations=locations, day_mean=day_mean):
            places = json.dumps([dict(locations.regions), locations.others])
            return {"kind": "sun day mean" if day_mean else "sun", "of": quantity, "at": places}
        case Derived(expression=expression, inputs=inputs):
            of = "; ".join(f"{f.name} in {f.unit}: {_nested(f.definition)}" for f in inputs)
            return {"kind": "derived", "expression": " ".join(expression.split()), "of": of}
        case Ahead(source=source, default=default, day_mean=day_mean):
            return {
                "kind": "ahead day mean" if day_mean else "ahead",
                "of": source,
                "default": default,
            }
        case Custom(table=table, fingerprint=fingerprint):
            return {"kind": "custom", "of": table, "fingerprint": fingerprint}


def _nested(definition: Definition) -> str:
    form = {key: part for key, part in _form(definition).items() if part is not None}
    return json.dumps(form, sort_keys=True)


def _span(span: Duration | None) -> str | None:
    return str(span) if span else None


def _degrees(degrees: Degrees | None) -> str | None:
    return f"{degrees.kind} {degrees.base:g}" if degrees else None

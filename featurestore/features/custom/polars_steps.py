"""Reads the lazy plan of a Python feature for steps that do, or might, look at later rows.

The plan is Polars' own serialised form, which may change between its releases. So only steps that
are known to keep to the current row and earlier ones pass: all that is not recognised is a concern.
"""

import io
import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from featurestore.features.custom.concerns import Concern, Node, members

# Which way a step looks along its rows, and which way time runs along them.
BACK, UNKNOWN, FORWARD = -1, 0, 1

_TIME = {"Column": "valid_at"}
_SERIES_KEYS = {"series", "series_name", "region"}
_KEYS = {*_SERIES_KEYS, "valid_at", "local_time", "local_date"}
_SHIFTS = {"Shift": "shift", "ShiftAndFill": "shift", "Diff": "diff", "PctChange": "pct_change"}
_TWO_SIDED = {
    "Interpolate": "interpolate()",
    "InterpolateBy": "interpolate_by()",
    "PeakMax": "peak_max()",
    "PeakMin": "peak_min()",
    "Reverse": "reverse()",
}
_OVER_ALL_ROWS = {"Quantile", "Rank", "Skew", "Kurtosis", "Product", "ArgMax", "ArgMin", "Mode"}
_NANOSECONDS = {"nsecs": 1, "days": 86_400 * 10**9}
_NANOSECONDS |= {"weeks": 7 * _NANOSECONDS["days"], "months": 30 * _NANOSECONDS["days"]}


def python_concerns(function: Callable[[pl.LazyFrame], object], schema: pl.Schema) -> list[Concern]:
    """Calls the function on a frame that has no rows to give, so its plan cannot depend on any."""
    attempts = []

    def refuse_rows() -> pl.DataFrame:
        attempts.append(True)
        raise LookupError

    try:
        result = function(pl.defer(refuse_rows, schema=schema))
        if attempts or not isinstance(result, pl.LazyFrame):
            return [Concern("collect()")]
        with warnings.catch_warnings(action="ignore"):
            plan = json.loads(result.serialize(format="json"))
        return list(_plan(plan, _Scope(delayed_columns=_delayed_columns(plan))))
    except Exception:
        return [Concern("collect()" if attempts else "a plan that cannot be read")]


@dataclass(frozen=True)
class _Scope:
    """What surrounds a step. A value that `is_delayed` by a later shift may be known by then."""

    delayed_columns: set[str]
    is_delayed: bool = False
    time_runs: int = FORWARD
    is_whole_series: bool = True

    def ahead(self, step: str, node: Node) -> Concern:
        """For a step that reads later rows. Their times and names are no secret."""
        columns = {column["Column"] for column in members(node, "Column")}
        reads_only_keys = bool(columns) and columns <= _KEYS and not members(node, "Selector")
        return Concern(step, is_leak=not self.is_delayed and not reads_only_keys)

    def along(self, step: str, looks: int, node: Node) -> Iterator[Concern]:
        """For a step that looks one way along its rows."""
        if looks * self.time_runs == FORWARD:
            yield self.ahead(step if looks == FORWARD else f"{step} on reversed rows", node)
        elif looks * self.time_runs == UNKNOWN:
            yield Concern(step)

    def aggregate(self, name: str, node: Node) -> Concern:
        """Over a smaller group, such as a day, only its first rows may count."""
        if self.is_whole_series:
            return self.ahead(f"{name.lower()} of a whole column or series", node)
        return Concern(f"{name.lower()} of a group")


def _plan(node: Node, scope: _Scope) -> Iterator[Concern]:
    if not members(node, "PythonScan"):  # Without the readings, it is a table of constants.
        return
    [(kind, parts)] = node.items()
    scope = replace(scope, time_runs=_time_runs(parts.get("input")))
    expressions: list[Node] = []
    match kind, parts:
        case ("HStack", {"exprs": expressions}) | ("Select", {"expr": expressions}):
            if any(map(_changes_time, expressions)):
                yield Concern("a change to valid_at")
        case "MapFunction", {"function": {"Rename": {"new": names}}} if "valid_at" in names:
            yield Concern("a change to valid_at")
        case "Sort", {"by_column": expressions, "slice": None}:
            pass
        case "Filter", {"predicate": predicate}:
            expressions = [predicate]
        case "PythonScan" | "Cache", _:
            pass
        case "IR", {"dsl": same}:  # What asking for a frame's schema wraps it in.
            yield from _plan(same, scope)
        case "MapFunction", {"function": {"RowIndex": _}}:
            yield from scope.along("with_row_index()", BACK, node)
        case "MapFunction", {"function": {"Rename": _} | {"Unnest": _} | {"Hint": _}}:
            pass
        case "MapFunction", {"function": {"Stats": statistic}}:
            yield scope.aggregate(_tag(statistic), {})
        case "MapFunction", {"function": function}:
            yield Concern("map_batches()" if _tag(function) == "OpaquePython" else _tag(function))
        case "GroupBy", {"keys": expressions, "options": {"rolling": dict(window)}}:
            yield from _time_window(window, parts["aggs"], scope)
        case "GroupBy", {"keys": keys, "aggs": aggregates, "options": {"dynamic": None}} if (
            _names_series(keys)
        ):
            yield Concern("group_by()")
            expressions = aggregates if members(aggregates, "Agg") else []
        case "Join", {"input_right": right} if not members(right, "PythonScan"):
            yield from _plan(parts["input_left"], scope)
            for condition in parts["condition"].values():
                expressions += condition.get("left_on", [{"join_where()": None}])
            if _tag(parts["options"]["args"]["how"]) in ("Right", "Full"):
                yield Concern("an outer join")
        case "Join", {"options": {"args": {"how": how}}}:
            match how:
                case {"AsOf": {"strategy": "Forward" | "Nearest" as strategy}}:
                    yield Concern(f'join_asof(strategy="{strategy.lower()}")', is_leak=True)
            yield Concern("a join of the readings with themselves")
            yield from _plan(parts["input_left"], scope)
            yield from _plan(parts["input_right"], scope)
        case _:
            yield Concern(kind)
    for expression in expressions:
        yield from _expression(expression, scope)
    yield from _plan(parts.get("input"), scope)


def _expression(node: Node, scope: _Scope) -> Iterator[Concern]:
    inputs: list[Node] = []
    match node:
        case {"Column": _} | {"Literal": _} | {"Selector": _}:
            pass
        case {"Alias": [inner, name]}:
            inputs = [inner]
            scope = replace(scope, is_delayed=scope.is_delayed or name in scope.delayed_columns)
        case {"Cast": {"expr": inner}} | {"RenameAlias": {"expr": inner}} | {"KeepName": inner}:
            inputs = [inner]
        case {"BinaryExpr": {"left": left, "right": right}}:
            inputs = [left, right]
        case {"Ternary": branches}:
            inputs = list(branches.values())
        case {"Over": {"function": inner, "partition_by": keys, "mapping": "GroupsToRows"} as over}:
            inputs = [*keys, *(over["order_by"] or [])[:1]]
            time_runs = _window_order(over["order_by"]) if over["order_by"] else scope.time_runs
            within = replace(scope, time_runs=time_runs, is_whole_series=_names_series(keys))
            yield from _expression(inner, within)
        case {"Rolling": window}:  # Whatever it computes, it sees only its window.
            yield from _time_window(window, window["function"], scope)
        case {"Eval": {"expr": inner, "variant": variant}}:
            inputs = [inner]
            if _tag(variant) == "Cumulative":
                yield from scope.along("cumulative_eval()", BACK, node)
        case {"Agg": {"First": inner}}:
            inputs = [inner]
            yield from scope.along("first()", BACK, node)
        case {"Agg": aggregate}:
            if members(node, "Column") or members(node, "Selector"):
                yield scope.aggregate(_tag(aggregate), node)
        case "Len":
            yield scope.aggregate("length", node)
        case {"AnonymousFunction": {"input": inputs, "options": {"flags": flags}}}:
            if "ROW_SEPARABLE" not in flags:  # As it is for map_elements and NumPy's functions.
                yield Concern("map_batches()")
        case {"Function": {"input": [{"Literal": _}, _], "function": {"Range": {"IntRange": _}}}}:
            yield from scope.along("int_range()", BACK, node)
        case {"Function": {"input": [inner, "Len"], "function": "Repeat"}}:
            inputs = [inner]
        case {"Function": {"input": inputs, "function": function}}:
            yield from _function(function, inputs, scope)
            scope = replace(scope, is_delayed=scope.is_delayed or _is_delay(node))
        case _:
            yield Concern(_tag(node))
    for inner in inputs:
        yield from _expression(inner, scope)


def _function(function: Node, inputs: list[Node], scope: _Scope) -> Iterator[Concern]:
    name = _tag(function)
    match function:
        case _ if name in _SHIFTS:
            rows = _whole_number(inputs[1])
            if rows is None:
                yield Concern(f"{_SHIFTS[name]}() by a computed number of rows")
            elif rows:
                looks = BACK if rows > 0 else FORWARD
                yield from scope.along(f"{_SHIFTS[name]}({rows})", looks, inputs)
        case _ if name in _TWO_SIDED:
            yield scope.ahead(_TWO_SIDED[name], inputs)
        case _ if name in _OVER_ALL_ROWS:
            yield scope.aggregate(name, inputs)
        case _ if name.startswith("Cum"):
            looks = FORWARD if function[name]["reverse"] else BACK
            step = f"cum_{name[3:].lower()}({'reverse=True' if looks == FORWARD else ''})"
            yield from scope.along(step, looks, inputs)
        case _ if name.startswith("Ewm") or name == "RLEID":
            yield from scope.along("a running statistic", BACK, inputs)
        case {"FillNullWithStrategy": {"Forward": _}}:
            yield from scope.along("forward fill", BACK, inputs)
        case {"FillNullWithStrategy": {"Backward": _}}:
            yield from scope.along("backward fill", FORWARD, inputs)
        case {"FillNullWithStrategy": "Mean" | "Min" | "Max" as statistic}:
            yield scope.aggregate(statistic, inputs)
        case {"RollingExpr": {"options": {"center": True}}}:
            yield scope.ahead("centred window", inputs)
        case {"RollingExpr": _}:
            yield from scope.along("rolling window", BACK, inputs)
        case {"RollingExprBy": _}:
            if inputs[1] != _TIME:
                yield Concern("a rolling window by another column than valid_at")
        case {"FoldHorizontal": _} | {"ReduceHorizontal": _} | {"RowEncode": _}:
            pass
        case _ if not _is_elementwise(function, inputs):
            yield Concern(name)


def _is_elementwise(function: Node, inputs: list[Node]) -> bool:
    """Asks Polars, about the function alone."""
    plain = [i if _tag(i) == "Literal" else {"Column": f"x{n}"} for n, i in enumerate(inputs)]
    call = json.dumps({"Function": {"input": plain, "function": function}})
    try:
        return pl.Expr.deserialize(io.StringIO(call), format="json").meta.is_row_separable()
    except pl.exceptions.PolarsError:
        return False


def _changes_time(output: Node) -> bool:
    """Giving a row an earlier `valid_at` moves its values into the past."""
    match output:
        case {"Alias": [inner, name]}:
            return bool(name == "valid_at" and inner != _TIME)
    return output != _TIME and _TIME in members(output, "Column")


def _time_window(window: Node, computed: Node, scope: _Scope) -> Iterator[Concern]:
    """A window of `rolling()`, which starts at `offset` from its row and lasts for `period`."""
    if window["index_column"] not in ("valid_at", _TIME):
        yield Concern("rolling() by another column than valid_at")
    elif _nanoseconds(window["offset"]) + _nanoseconds(window["period"]) > 0:
        yield scope.ahead("rolling() window that ends after its row", computed)


def _nanoseconds(duration: Node) -> int:
    size: int = sum(duration[unit] * length for unit, length in _NANOSECONDS.items())
    return -size if duration["negative"] else size


def _time_runs(plan: Node) -> int:
    """Which way time runs along the rows of a series that this plan gives."""
    sorts = members(plan, "Sort")
    match [sort["Sort"] for sort in sorts if "by_column" in sort["Sort"]]:
        case [{"by_column": keys, "sort_options": {"descending": descending}}, *_]:
            return _key_order(keys, descending[-1])
    return FORWARD


def _window_order(order_by: Node) -> int:
    match order_by:
        case [{"Function": {"input": keys, "function": {"RowEncode": encoding}}}, options]:
            descending = members(encoding, "descending")[0]["descending"][-1]
            return UNKNOWN if options["descending"] else _key_order(keys, descending)
    key, options = order_by
    return _key_order([key], options["descending"])


def _key_order(keys: list[Node], is_descending: bool) -> int:
    if keys[-1] != _TIME or not _names_series(keys[:-1]):
        return UNKNOWN
    return BACK if is_descending else FORWARD


def _names_series(keys: list[Node]) -> bool:
    """Whether grouping by these keys leaves each series whole."""
    return all(_tag(key) == "Literal" or key.get("Column") in _SERIES_KEYS for key in keys)


def _delayed_columns(plan: Node) -> set[str]:
    delays = [node for node in members(plan, "Function") if _is_delay(node)]
    return {column["Column"] for column in members(delays, "Column")}


def _is_delay(node: Node) -> bool:
    match node:
        case {"Function": {"function": "Shift" | "ShiftAndFill", "input": [_, rows, *_]}}:
            return (_whole_number(rows) or 0) > 0
    return False


def _whole_number(node: Node) -> int | None:
    match node:
        case {"Literal": {"Dyn": typed} | {"Scalar": typed}}:
            [number] = typed.values()
            return number if isinstance(number, int) else None
    return None


def _tag(variant: Node) -> str:
    """The name of a serialised variant, which is bare or the one key of its contents."""
    return variant if isinstance(variant, str) else str(next(iter(variant)))

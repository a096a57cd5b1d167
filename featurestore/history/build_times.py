"""When each build happened, even if the computer's clock was wrong for some of them."""

from bisect import bisect_left
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class BuildTimes:
    """`built` is (build_id, built_at, is_corrected). `looked` has idle builds' times too, sorted."""

    built: pl.DataFrame
    looked: pl.Series

    @staticmethod
    def of(recorded: pl.DataFrame, idle: pl.Series) -> "BuildTimes":
        """From (build_id, built_at) in order of build, as the clock showed them.

        A build whose time is out of order takes that of the next one in order, which is the
        earliest time by which it had certainly happened.
        """
        time = pl.col("built_at")
        readings = recorded.select(time.rle().struct.field("value")).to_series()
        in_order = time.rle_id().is_in(_longest_rising(readings.to_list()))
        built = recorded.with_columns(
            pl.when(in_order).then(time).backward_fill(), is_corrected=~in_order
        )
        return BuildTimes(built, pl.concat([built["built_at"], idle]).sort())

    @property
    def corrections(self) -> list[tuple[int, int]]:
        return self.built.filter("is_corrected").select("build_id", "built_at").rows()

    def of_build(self, column: str = "build_id") -> pl.Expr:
        return pl.col(column).replace_strict(self.built["build_id"], self.built["built_at"])


def _longest_rising(times: list[int]) -> list[int]:
    """The indices of the longest increasing subsequence that ends with the last time."""
    ends: list[int] = []  # For each length, the index at which the best such subsequence ends.
    before: list[int | None] = []
    for index, time in enumerate(times):
        length = bisect_left(ends, time, key=times.__getitem__)
        before.append(ends[length - 1] if length else None)
        ends[length : length + 1] = [index]
    chain = [len(times) - 1]
    while (earlier := before[chain[-1]]) is not None:
        chain.append(earlier)
    return chain

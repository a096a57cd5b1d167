"""How well days were told apart: from `probability`, `is_high` (the verdict) and `was_high`."""

import polars as pl

_SAID, _WAS = pl.col("is_high"), pl.col("was_high")


def roc_auc(values: pl.Expr, is_high: pl.Expr) -> pl.Expr:
    """The chance that a high day has a larger value than another day; null with only one kind."""
    high = is_high.filter(values.is_not_null()).cast(pl.Float64)
    ranks, count = values.drop_nulls().rank("average"), high.sum()
    wins = (ranks * high).sum() - count * (count + 1) / 2
    return (wins / (count * (1 - high).sum())).fill_nan(None)


def class_scores(predictions: pl.DataFrame) -> pl.DataFrame:
    """A row per series and model. Accuracy is in percent; the last four are the confusion matrix."""
    hits = (_SAID & _WAS).sum()
    return predictions.group_by("series", "model", maintain_order=True).agg(
        pl.first("threshold"),
        rows=pl.len(),
        accuracy=100 * (_SAID == _WAS).mean(),
        f1=(2 * hits / (_SAID.sum() + _WAS.sum())).fill_nan(None),
        roc_auc=roc_auc(pl.col("probability"), _WAS),
        true_high=hits,
        false_high=(_SAID & ~_WAS).sum(),
        missed_high=(~_SAID & _WAS).sum(),
        true_low=(~_SAID & ~_WAS).sum(),
    )


def best_first(scores: pl.DataFrame) -> pl.DataFrame:
    """Each model's scores over all series, by accuracy and then ROC-AUC."""
    means = scores.group_by("model", maintain_order=True).agg(
        pl.sum("rows"), pl.mean("accuracy", "f1", "roc_auc")
    )
    return means.sort("accuracy", "roc_auc", descending=True, nulls_last=True, maintain_order=True)

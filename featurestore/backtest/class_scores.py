"""How well days were told apart: from `probability`, `is_high` (the verdict) and `was_high`."""

import numpy as np
import polars as pl
from sklearn import metrics


def roc_auc(was_high: pl.Series, values: pl.Series) -> float | None:
    """The area under the ROC curve, over the rows with a value. None with only one kind of day."""
    known = values.is_not_null()
    was_high, values = was_high.filter(known), values.filter(known).cast(pl.Float64)
    return float(metrics.roc_auc_score(was_high, values)) if was_high.n_unique() == 2 else None


def class_scores(predictions: pl.DataFrame) -> pl.DataFrame:
    """A row per series and model. Accuracy is in percent; the last four are the confusion matrix."""
    groups = predictions.partition_by("series", "model", maintain_order=True)
    scores = pl.DataFrame([_scores(rows) for rows in groups], infer_schema_length=None)
    return scores.cast({"f1": pl.Float64, "roc_auc": pl.Float64}).fill_nan(None)


def _scores(rows: pl.DataFrame) -> dict[str, object]:
    was, said = rows["was_high"], rows["is_high"]
    confusion = metrics.confusion_matrix(was, said, labels=[False, True])
    (true_low, false_high), (missed_high, true_high) = confusion.tolist()
    return rows.select("series", "model", "threshold").row(0, named=True) | {
        "rows": rows.height,
        "accuracy": 100 * metrics.accuracy_score(was, said),
        "f1": metrics.f1_score(was, said, zero_division=np.nan),
        "roc_auc": roc_auc(was, rows["probability"]),
        "true_high": true_high,
        "false_high": false_high,
        "missed_high": missed_high,
        "true_low": true_low,
    }


def best_first(scores: pl.DataFrame) -> pl.DataFrame:
    """Each model's scores over all series, by accuracy and then ROC-AUC."""
    means = scores.group_by("model", maintain_order=True).agg(
        pl.sum("rows"), pl.mean("accuracy", "f1", "roc_auc")
    )
    return means.sort("accuracy", "roc_auc", descending=True, nulls_last=True, maintain_order=True)

"""Chronos-2 as a model and as an expert, on a tiny checkpoint with random weights."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, HOUR, utc

torch = pytest.importorskip("torch")
chronos2 = pytest.importorskip("chronos.chronos2")

ISSUE = utc("2023-01-28 10:00")
OPTIONS = {"weather": "perfect", "test_from": "2023-01-27"}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    torch.manual_seed(0)
    patches = {"input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16}
    forecasting = {"context_length": 2048, "quantiles": [n / 20 for n in range(1, 20)]}
    config = chronos2.Chronos2CoreConfig(
        **{"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2},
        initializer_factor=0.3,
        chronos_config=patches | forecasting | {"max_output_patches": 8, "use_reg_token": True},
    )
    folder = tmp_path_factory.mktemp("checkpoint")
    chronos2.Chronos2Model(config).save_pretrained(folder)
    return folder


def forecasts(project, model, **options):
    training = project.store.train(models=[model], **{"save": False} | OPTIONS | options)
    return training.predictions.filter(model=model)


def test_it_equals_the_library_given_what_was_known_at_the_issue(towns, tmp_path, checkpoint):
    simulate, build = towns
    rows = simulate(30)
    found = forecasts(build(tmp_path, rows), f"chronos:checkpoint={checkpoint}")
    found = found.filter(issued_at=ISSUE)

    # The task's rows, and so the context, begin on the second day.
    past = rows.filter(pl.col("time").is_between(utc("2023-01-03"), ISSUE - HOUR))
    future = rows.filter(pl.col("time").is_between(ISSUE, ISSUE + 37 * HOUR))
    series = {
        "target": past["mw"].to_numpy(),
        "past_covariates": {name: past[name].to_numpy() for name in ("temp", "cloud")},
        "future_covariates": {name: future[name].to_numpy() for name in ("temp", "cloud")},
    }
    pipeline = chronos2.Chronos2Pipeline.from_pretrained(checkpoint)
    (expected,), _ = pipeline.predict_quantiles([series], future.height, [0.5])
    np.testing.assert_allclose(found["forecast"], expected[0, -24:, 0], rtol=1e-4)
    assert (np.diff(found["q05", "q10", "q50", "q90", "q95"].to_numpy()) >= 0).all()


def test_it_needs_no_history_to_fit_on(towns, tmp_path, checkpoint):
    simulate, build = towns
    project = build(tmp_path, simulate(4))
    found = forecasts(project, f"chronos:checkpoint={checkpoint}", test_from="2023-01-04")
    assert found.height == 48
    assert found["fallback"].count() == found["q10"].null_count() == 0


def test_the_blend_leaves_out_a_pretrained_expert_that_is_no_good(towns, tmp_path, checkpoint):
    simulate, build = towns
    project = build(tmp_path, simulate(30))
    found = forecasts(project, f"blend:pretrained=true:checkpoint={checkpoint}")
    assert_frame_equal(found.drop("model"), forecasts(project, "blend").drop("model"))


def test_the_blend_takes_in_one_that_is_good_and_later_load_changes_nothing(
    towns, tmp_path, checkpoint
):
    """On pure noise, even a random model's answer is as good as any."""
    simulate, build = towns
    noise = np.random.default_rng(0).normal(1000, 50, (2, 30 * 24))
    rows, model = simulate(30), f"blend:pretrained=true:checkpoint={checkpoint}"
    honest = build(tmp_path / "honest", rows.with_columns(mw=noise[0]))
    later = (rows["time"] > ISSUE - HOUR).to_numpy()
    spoiled = build(tmp_path / "spoiled", rows.with_columns(mw=np.where(later, *noise[::-1])))
    found, after = (forecasts(project, model).drop("actual") for project in (honest, spoiled))
    assert (found["forecast"] != forecasts(honest, "blend")["forecast"]).all()
    by_then = pl.col("issued_at") < ISSUE + DAY
    assert_frame_equal(found.filter(by_then), after.filter(by_then), check_exact=True)
    assert not found.equals(after)


def test_a_folder_without_a_model_is_refused(home, tmp_path):
    refusal = home.fs(
        "train", "tomorrow", "--model", f"chronos:checkpoint={tmp_path}", "--no-save", exits=2
    )
    assert "cannot be loaded" in refusal.stderr

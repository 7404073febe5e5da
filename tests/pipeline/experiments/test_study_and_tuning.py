import tomllib

import pandas as pd
import pytest

from assets.storage.directory import PIN_FILE
from assets.synthetic import ads
from assets.training.model_trainer import ModelTrainer
from ml.evaluation.results import Evaluation
from pipeline.cli.options import select_dataset
from tests.support.training_runs import PipelineProject

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("spark")]
USER_COUNT = 500


@pytest.fixture
def project(tmp_path):
    ads.generate_logs(tmp_path / "logs", USER_COUNT, events_per_user=10)
    (tmp_path / "logs/ad_feature.csv").unlink()
    project = PipelineProject(tmp_path, "taobao-ads")
    settings = ["training.epochs=1", "model.signals=counts"]
    selection = select_dataset("taobao-ads", tmp_path / ".gati", str(tmp_path / "logs"), settings)
    selection.register(include_overrides=True)
    return project


def list_child_runs(project):
    tracker = project.tracker
    runs = tracker.client.search_runs([tracker.experiment_id], "status = 'FINISHED'")
    return sorted(run.info.run_name for run in runs if "mlflow.parentRunId" in run.data.tags)


def test_study_groups_users_resumes_after_maintenance_and_reports(project, capfd, monkeypatch):
    study = ["study", "taobao-ads", "--folds", 3]
    feature_sets, fit = project.directory.feature_sets, ModelTrainer.fit

    def fail_in_second_fold(*args):
        if len(list(feature_sets.glob("*/*/evaluation.json"))) == 2:
            raise MemoryError
        return fit(*args)

    with monkeypatch.context() as patch:
        patch.setattr(ModelTrainer, "fit", fail_in_second_fold)
        assert project.run(*study, "--models", "logistic") == 1
    assert project.execute("maintenance", {}).success
    assert project.run(*study, "--models", "logistic") == 0
    assert list_child_runs(project) == ["logistic"] * 6
    assert not list(feature_sets.glob(f"*/{PIN_FILE}"))

    fits = [path.parent for path in feature_sets.glob("*/*/evaluation.json")]
    folds = {path.parent.name: pd.read_parquet(path / "test.parquet") for path in fits}.values()
    assert sum(fold["user_key"].nunique() for fold in folds) == USER_COUNT
    assert pd.concat(folds)["user_key"].nunique() == USER_COUNT
    click_rates = [fold["label"].mean() for fold in folds]
    assert max(click_rates) - min(click_rates) < 0.01
    groups = [list(Evaluation.load(path / "evaluation.json").epochs[0].validation) for path in fits]
    assert groups.count(["all", "elderly"]) == 3

    assert project.run(*study, "--models", "logistic,din", "--no-elderly-alone") == 0
    assert list_child_runs(project) == ["din"] * 3 + ["logistic"] * 6
    test_rows = {
        (path.parents[1].name, Evaluation.load(path).examples_hash)
        for path in feature_sets.glob("*/*/evaluation.json")
    }
    assert len(test_rows) == len({examples_hash for _, examples_hash in test_rows}) == 3
    assert "logistic − din" in capfd.readouterr().err
    pages = "".join(path.read_text() for path in project.directory.reports.glob("study-*.html"))
    for text in ("logistic − logistic (elderly alone)", "Parameters", "data:image/png"):
        assert text in pages


def test_tuning_resumes_and_writes_settings_that_a_run_accepts(project):
    for trial_count in (2, 3):
        assert (
            project.run("tune", "taobao-ads", "--model", "logistic", "--trials", trial_count) == 0
        )
    assert list_child_runs(project) == ["trial 0", "trial 1", "trial 2"]
    output = project.path / "tuned.toml"
    tuned = select_dataset("taobao-ads", project.home.path, settings_file=output).config
    assert tuned.models == ["logistic"]
    expected = tomllib.loads(output.read_text())["training"]
    assert tuned.training.model_dump(exclude_unset=True) == expected

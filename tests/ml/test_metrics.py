import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score, log_loss, roc_auc_score

from ml.evaluation import metrics
from ml.evaluation.significance import bootstrap_aucs, compare_models

ROWS_WITH_BOTH_CLASSES = st.lists(
    st.tuples(st.integers(0, 1), st.integers(1, 9)), min_size=2
).filter(lambda rows: len({label for label, _ in rows}) == 2)


def generate_clustered_examples():
    rng = np.random.default_rng(0)
    user_keys = np.repeat(np.arange(400), 10)
    labels = (rng.random(4000) < rng.beta(0.5, 1.5, 400)[user_keys]).astype(int)
    scores = (labels + rng.normal(size=400)[user_keys]).round(1)
    return pd.DataFrame({"user_key": user_keys, "label": labels, "score": scores})


@given(ROWS_WITH_BOTH_CLASSES)
def test_metrics_match_scikit_learn_with_tied_scores(rows):
    labels, scores = np.array(rows)[:, 0], np.array(rows)[:, 1] / 10
    best_threshold = metrics.find_best_threshold(labels, scores)
    actual = metrics.compute_metrics(labels, scores, np.arange(len(labels)), best_threshold)
    assert actual.auc == pytest.approx(roc_auc_score(labels, scores))
    assert actual.logloss == pytest.approx(log_loss(labels, scores))
    assert actual.accuracy == pytest.approx(accuracy_score(labels, scores >= 0.5))
    assert actual.f1 == pytest.approx(f1_score(labels, scores >= 0.5))
    f1_scores = [f1_score(labels, scores >= threshold) for threshold in set(scores)]
    assert actual.best_f1 == pytest.approx(max(f1_scores))


def test_metrics_serialize_with_their_public_keys():
    result = metrics.compute_metrics(np.array([0, 1]), np.array([0.2, 0.7]), np.arange(2), 0.5)
    assert " ".join(result.model_dump()) == (
        "rows clicks auc auc_error user_auc user_auc_coverage logloss constant_logloss "
        "accuracy majority_accuracy f1 best_f1 calibration "
        "request_auc ndcg mrr request_coverage fixed_position_auc"
    )
    assert metrics.Metrics.model_validate_json(result.model_dump_json()) == result


def test_user_auc_is_weighted_by_impressions_and_reports_coverage():
    # User 1 is ranked perfectly, user 2 has 1.5 of 4 pairs correct, and user 3 has no clicks.
    user_keys = np.array([1, 1, 2, 2, 2, 2, 3, 3])
    labels = np.array([1, 0, 1, 1, 0, 0, 0, 0])
    scores = np.array([0.9, 0.1, 0.5, 0.1, 0.5, 0.3, 0.2, 0.8])
    expected = ((2 * 1 + 4 * 0.375) / 6, 0.75)
    assert metrics.compute_user_auc(labels, scores, user_keys) == pytest.approx(expected)


def test_auc_and_calibration_are_undefined_for_a_group_without_clicks():
    age_groups = ["young", "young", "elderly", "elderly"]
    examples = pd.DataFrame(
        {"label": [0, 1, 0, 0], "score": 0.2, "user_key": 1, "age_group": age_groups}
    )
    groups = metrics.compute_metrics_by_group(examples)
    assert groups["elderly"].auc is None
    assert groups["elderly"].calibration is None
    assert groups["young"].auc == 0.5


def test_clustered_error_matches_a_user_bootstrap_and_exceeds_the_unclustered_error():
    examples = generate_clustered_examples()
    auc, influence = metrics.compute_auc_influence(
        examples["label"].to_numpy(), examples["score"].to_numpy()
    )
    replicates = bootstrap_aucs({"model": [examples]})["model"]
    clustered_error = metrics.compute_clustered_error(influence, examples["user_key"])
    unclustered_error = metrics.compute_clustered_error(influence, np.arange(len(examples)))
    assert replicates.mean() == pytest.approx(auc, abs=0.005)
    assert clustered_error == pytest.approx(replicates.std(), rel=0.1)
    assert replicates.std() > 1.5 * unclustered_error


def test_models_are_compared_by_paired_t_tests_with_bonferroni_correction():
    aucs = {
        "a": np.array([0.71, 0.75, 0.80]),
        "b": np.array([0.70, 0.73, 0.79]),
        "c": np.array([0.9, 0.6, 0.7]),
    }
    differences = compare_models(aucs, dict.fromkeys(aucs, np.zeros(5)))
    expected_p_values = [3 * stats.ttest_rel(aucs["a"], aucs["b"]).pvalue, 1, 1]
    assert [difference.p_value for difference in differences] == pytest.approx(expected_p_values)

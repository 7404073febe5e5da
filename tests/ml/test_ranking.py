import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.evaluation import metrics
from ml.evaluation.baseline import compare_with_baseline, compute_baseline_metrics
from ml.evaluation.ranking import compute_request_metrics, compute_stratified_auc

# Each group is a list of `(label, score)`. Few distinct scores make ties frequent.
GROUPS = st.lists(
    st.lists(st.tuples(st.integers(0, 1), st.integers(1, 3)), min_size=1, max_size=5),
    min_size=1,
    max_size=6,
)


def flatten_groups(groups):
    """Return `(labels, scores, group_keys)`, with the rows of the groups interleaved."""
    rows = [(*row, -7 * index) for index, group in enumerate(groups) for row in group]
    labels, scores, group_keys = np.random.default_rng(0).permutation(rows).T
    return labels.astype(np.int8), scores / 4, group_keys


def list_pair_outcomes(rows):
    return [
        (np.sign(score - other_score) + 1) / 2
        for (label, score), (other_label, other_score) in itertools.product(rows, rows)
        if label > other_label
    ]


def compute_reference_metrics(rows):
    """Return the AUC, and the NDCG and reciprocal rank averaged over every order of the ties."""
    discounts, results = 1 / np.log2(np.arange(len(rows)) + 2), []
    for order in itertools.permutations(rows):
        labels = [label for label, _ in sorted(order, key=lambda row: -row[1])]
        ndcg = discounts @ labels / (discounts @ sorted(labels, reverse=True))
        results.append((ndcg, 1 / (labels.index(1) + 1)))
    return np.mean(list_pair_outcomes(rows)), *np.mean(results, axis=0)


def generate_examples(seed=0, row_count=4000):
    """`score` knows the position and `baseline` does not. Otherwise they are equally accurate."""
    rng = np.random.default_rng(seed)
    user_keys, positions = np.arange(row_count) // 20, np.arange(row_count) % 4
    relevance = rng.normal(size=row_count)
    score, baseline = (relevance + rng.normal(size=200)[user_keys] for _ in range(2))
    return pd.DataFrame(
        {
            "request_id": np.arange(row_count) // 4,
            "user_key": user_keys,
            "age_group": np.where(user_keys % 2, "young", "elderly"),
            "position": positions,
            "label": (relevance - positions + rng.logistic(size=row_count) > 0).astype(int),
            "score": 1 / (1 + np.exp(positions - score)),
            "baseline": 1 / (1 + np.exp(4 - baseline)),
        }
    )


@given(GROUPS)
def test_request_metrics_match_brute_force(groups):
    actual = compute_request_metrics(*flatten_groups(groups))
    ranked_groups = [group for group in groups if list_pair_outcomes(group)]
    if not ranked_groups:
        assert actual is None
        return
    expected = np.mean([compute_reference_metrics(group) for group in ranked_groups], axis=0)
    coverage = sum(map(len, ranked_groups)) / sum(map(len, groups))
    assert actual == pytest.approx((*expected, coverage))


@given(GROUPS)
def test_stratified_auc_matches_brute_force(groups):
    actual = compute_stratified_auc(*flatten_groups(groups))
    outcomes = [outcome for group in groups for outcome in list_pair_outcomes(group)]
    if not outcomes:
        assert actual is None
        return
    assert actual.auc == pytest.approx(np.mean(outcomes))
    assert actual.influence.sum() == pytest.approx(0, abs=1e-9)


@given(GROUPS)
def test_one_stratum_gives_the_delong_influence(groups):
    labels, scores, _ = flatten_groups(groups)
    if expected := metrics.compute_auc_influence(labels, scores):
        actual = compute_stratified_auc(labels, scores, np.zeros(len(labels)))
        assert actual.influence == pytest.approx(expected.influence)


def test_ranking_metrics_are_undefined_with_one_candidate_and_no_position():
    examples = generate_examples().drop(columns="position").assign(request_id=np.arange(4000))
    for group in metrics.compute_metrics_by_group(examples).values():
        assert group.request_auc is group.ndcg is group.mrr is group.fixed_position_auc is None


def test_position_alone_earns_nothing_at_a_fixed_position():
    examples = generate_examples()
    groups = metrics.compute_metrics_by_group(
        examples.assign(score=0.5 / (1 + examples["position"]))
    )
    assert groups["elderly"].request_auc > 0.7
    assert groups["elderly"].fixed_position_auc == 0.5


def test_baseline_interval_covers_zero_if_the_model_knows_only_the_position_better():
    comparisons = [compare_with_baseline(generate_examples(seed))["all"] for seed in range(100)]
    assert 90 <= sum(entry.lower_bound < 0 < entry.upper_bound for entry in comparisons) <= 99
    without_position = compare_with_baseline(generate_examples().drop(columns="position"))["all"]
    assert not without_position.position_fixed
    assert without_position.lower_bound > 0.05


def test_baseline_comparison_uses_only_the_rows_that_have_a_baseline():
    examples = generate_examples()
    has_baseline = examples["age_group"] == "young"
    partial = examples.assign(baseline=examples["baseline"].where(has_baseline))
    assert compare_with_baseline(partial) == compare_with_baseline(examples[has_baseline])
    assert compare_with_baseline(examples.assign(baseline=np.nan)) == {}


def test_baseline_f1_uses_the_threshold_of_the_validation_split():
    validation, test = generate_examples(1), generate_examples(2)
    threshold = metrics.find_best_threshold(*validation[["label", "baseline"]].to_numpy().T)
    result = compute_baseline_metrics(validation, test)["all"]
    assert result.best_f1 == metrics.compute_f1(
        *test[["label", "baseline"]].to_numpy().T, threshold
    )
    assert result.best_f1 > result.f1 + 0.2

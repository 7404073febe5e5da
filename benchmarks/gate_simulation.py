"""Simulates the gate's promotion rate for challengers of known AUC. The output is deterministic.

Each of three age groups has a 5% click rate, and heavy-tailed impression counts per user with a
median of 4. Rows are clustered by user, through the user's click rate and the models' errors. The
two models' scores have a correlation of 0.90, and the champion's AUC is 0.70.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import norm

from expectations.gate import evaluate_gate
from expectations.gate_metrics import GateMetrics, SuiteResult, compute_group_metrics
from expectations.settings import GateSettings
from ml.schema import ELDERLY, MIDDLE_AGED, YOUNG

from .measurement import print_header, print_row

AGE_GROUPS = (YOUNG, MIDDLE_AGED, ELDERLY)
CLICK_RATE, CHAMPION_AUC, SCORE_CORRELATION, USER_VARIANCE_FRACTION = 0.05, 0.70, 0.90, 0.1
ROW_COUNTS = (2_000, 5_000, 10_000, 20_000)
TRIAL_COUNT = 500
AUC_GAINS_BY_CHALLENGER = {
    "0.005 better in every group": (0.005, 0.005, 0.005),
    "as good": (0.0, 0.0, 0.0),
    "0.005 worse in every group": (-0.005, -0.005, -0.005),
    "better overall, 0.02 worse for the elderly": (0.02, 0.02, -0.02),
}


def generate_examples(row_count: int, auc_gain: float, rng: np.random.Generator) -> pd.DataFrame:
    """Generate one age group's impressions, with the champion's and the challenger's scores."""
    impression_counts = np.ceil(rng.lognormal(np.log(3.5), 1.1, row_count)).astype(int)
    user_keys = np.repeat(np.arange(row_count), impression_counts)[:row_count]
    uniform_samples = rng.random(row_count)
    labels = (uniform_samples < rng.gamma(2, CLICK_RATE / 2, row_count)[user_keys]).astype(int)

    def sample_errors() -> np.ndarray:
        user_errors = np.sqrt(USER_VARIANCE_FRACTION) * rng.normal(size=row_count)[user_keys]
        return user_errors + np.sqrt(1 - USER_VARIANCE_FRACTION) * rng.normal(size=row_count)

    def compute_scores(auc: float, errors: np.ndarray) -> np.ndarray:
        """Return the calibrated scores of a binormal model with the expected AUC `auc`."""
        separation = np.sqrt(2) * norm.ppf(auc)
        log_likelihood_ratios = separation * (errors + separation * labels) - separation**2 / 2
        return expit(logit(CLICK_RATE) + log_likelihood_ratios)

    champion_errors = sample_errors()
    challenger_errors = (
        SCORE_CORRELATION * champion_errors + np.sqrt(1 - SCORE_CORRELATION**2) * sample_errors()
    )
    return pd.DataFrame(
        {
            "user_key": user_keys,
            "label": labels,
            "champion": compute_scores(CHAMPION_AUC, champion_errors),
            "score": compute_scores(CHAMPION_AUC + auc_gain, challenger_errors),
        }
    )


def simulate_promotion_rate(
    auc_gains: tuple[float, ...], row_count: int, trial_count: int = TRIAL_COUNT
) -> float:
    """`auc_gains` has one value for each of `AGE_GROUPS`, and `row_count` is per group."""
    rng, promotion_count = np.random.default_rng(0), 0
    suite_result = SuiteResult(table="features", version=0, expectation_count=1, failures=[])
    for _ in range(trial_count):
        groups = [generate_examples(row_count, auc_gain, rng) for auc_gain in auc_gains]
        for index, group in enumerate(groups):
            group["user_key"] += index * row_count
            group["age_group"] = pd.Categorical.from_codes(np.full(row_count, index), AGE_GROUPS)
        metrics = GateMetrics(
            suite_results={"features": suite_result},
            max_score_difference=0,
            champion_version=1,
            groups=compute_group_metrics(pd.concat(groups)),
        )
        promotion_count += evaluate_gate(metrics, GateSettings(required_groups=[ELDERLY])).passed
    return promotion_count / trial_count


def main() -> None:
    print_header("Challenger", *(f"{row_count:,}" for row_count in ROW_COUNTS))
    for title, auc_gains in AUC_GAINS_BY_CHALLENGER.items():
        rates = (simulate_promotion_rate(auc_gains, row_count) for row_count in ROW_COUNTS)
        print_row(title, *(f"{rate:.1%}" for rate in rates))


if __name__ == "__main__":
    main()

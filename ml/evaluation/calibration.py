"""Converts logits to probabilities that match the observed click rate."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..records import Record


class Calibration(Record):
    """Platt scaling. It also corrects the bias from class weights and negative down-sampling."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray) -> Self:
        """Minimize the log loss of `sigmoid(slope * logits + intercept)` on held-out `labels`."""
        # Platt's label smoothing keeps the slope finite on a small, linearly separable sample.
        positive_count = np.count_nonzero(labels)
        negative_count = len(labels) - positive_count
        targets = np.where(
            labels == 1, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2)
        )
        mean_logit = float(logits.mean(dtype=np.float64))
        centered_logits = logits.astype(np.float64) - mean_logit

        def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            scaled_logits = parameters[0] * centered_logits + parameters[1]
            residuals = expit(scaled_logits) - targets
            gradient = np.array([np.mean(residuals * centered_logits), residuals.mean()])
            return np.mean(np.logaddexp(0, scaled_logits) - targets * scaled_logits), gradient

        # The slope is constrained to be positive, so calibration preserves the ranking.
        bounds = [(0.05, 20), (None, None)]
        result = minimize(compute_loss_and_gradient, [1.0, mean_logit], jac=True, bounds=bounds)
        slope, bias = result.x
        return cls(slope=slope, intercept=bias - slope * mean_logit)

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(self.slope * logits.astype(np.float64) + self.intercept)

"""The public names and the descriptions of the gate's rules and the monitoring checks.

This module has no imports, so that the CLI and the Dagster definitions load it quickly.
"""

GATE_RULES = {
    "data": "The expectations passed on the tables that the model used",
    "reproduces": "The registered version loads and reproduces the evaluated scores",
    "skill": "The model predicts better than chance",
    "calibration": "Predicted clicks match observed clicks",
    "champion": "The model is not worse than the champion in any age group",
}
MONITORING_CHECKS = {
    "auc": "The AUC has not dropped below the champion's test AUC in any age group",
    "calibration": "Predicted clicks match observed clicks in each age group",
    "feature_drift": "Features have drifted from the training split no more than in validation",
    "click_rate_drift": "The click rate is close to that of the training split",
    "unseen_ids": "New candidate ids are about as frequent as in validation",
}

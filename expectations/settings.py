"""Data check, gate and monitoring settings. The field names are public settings keys."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from ml.records import Record
from ml.settings import Fraction


class CheckSettings(Record):
    min_click_rate: Fraction = Field(
        0.001, description="Minimum click rate of the clean impressions and of each split."
    )
    max_click_rate: float = Field(
        0.999, gt=0, le=1, description="Maximum click rate of the same tables and splits."
    )


class GateSettings(Record):
    required_groups: list[str] | None = Field(
        None,
        description="Age groups that must reach `min_clickers`. With ages, defaults to `elderly`.",
    )
    min_clickers: PositiveInt = Field(
        30, description="Minimum number of users with a click for a group to be evaluated."
    )
    score_tolerance: NonNegativeFloat = Field(
        1e-4, description="Maximum difference between served and evaluated scores."
    )
    calibration_slack: NonNegativeFloat = Field(
        0.075, description="Day-to-day standard deviation of ln(predicted / observed clicks)."
    )
    calibration_errors: NonNegativeFloat = Field(
        3.0, description="Maximum size of that log ratio, in standard errors."
    )
    tolerance: NonNegativeFloat = Field(
        0.002, description="Overall AUC loss that does not count as a regression."
    )
    group_tolerance: NonNegativeFloat = Field(
        0.005, description="AUC loss in an age group that does not count as a regression."
    )
    harm_errors: NonNegativeFloat = Field(
        2.24, description="Standard errors beyond which an AUC loss is significant."
    )
    margin: NonNegativeFloat = Field(
        0.01, description="Non-inferiority margin: the overall AUC loss that must be ruled out."
    )
    group_margin: NonNegativeFloat = Field(
        0.02, description="Non-inferiority margin of each required group."
    )


class MonitoringSettings(Record):
    auc_drop: NonNegativeFloat = Field(
        0.02, description="Warn if the AUC is significantly more than this below the test AUC."
    )
    feature_drift: NonNegativeFloat = Field(
        0.25,
        description="Warn if a feature's population stability index exceeds validation's by this.",
    )
    click_rate_drift: NonNegativeFloat = Field(
        0.25, description="Warn if the relative change of the click rate exceeds this."
    )
    unseen_ids: Fraction = Field(
        0.25, description="Warn if the fraction of new candidate ids exceeds validation's by this."
    )

import numpy as np

from tests.support.inference import infer_from_frames


def test_small_uniform_groups_are_not_leakage(tmp_path, impressions):
    impressions["tab"] = np.where(impressions.index % 3, "home", "search")
    impressions.loc[:59, ["tab", "clicked"]] = "autoplay", 1
    impressions.loc[60:459, ["tab", "clicked"]] = "preview", 0
    settings, _ = infer_from_frames(tmp_path, {"impressions": impressions})
    assert settings["impressions"]["features"] == {"tab": "categorical"}


def test_columns_that_depend_on_the_click_are_leakage(tmp_path, impressions):
    rng, is_click = np.random.default_rng(2), impressions["clicked"] == 1
    is_rare_click = is_click & (rng.random(len(impressions)) < 0.01)
    impressions = impressions.assign(
        liked=is_rare_click,
        amount=np.where(is_rare_click, rng.random(len(impressions)), -1),
        opened=impressions["time"].where(is_click),
        seconds=rng.exponential(np.where(is_click, 30, 2)),
    )
    settings, _ = infer_from_frames(tmp_path, {"impressions": impressions})
    assert settings["impressions"]["features"] == {}

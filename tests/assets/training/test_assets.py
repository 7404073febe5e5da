def test_nan_loss_is_a_crash_that_leaves_the_champion(trained_project):
    settings = ["training.learning_rate=1e38"]
    result = trained_project.materialize("logistic", partition="2017-05-10", settings=settings)
    status, tracker = trained_project.get_status(), trained_project.tracker
    assert not result.success
    assert (status["last_run"]["stopped_by"], status["champion"]["version"]) == ("crash", 3)
    assert len(tracker.client.search_runs([tracker.experiment_id], "status = 'FAILED'")) == 1


def test_day_without_features_names_the_asset_to_materialize(trained_project):
    result = trained_project.materialize("logistic", partition="2017-05-07")
    (event,) = result.get_step_failure_events()
    assert "Materialize shop/features for 2017-05-07 first" in str(event.step_failure_data)

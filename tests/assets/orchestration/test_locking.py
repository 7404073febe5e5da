from concurrent.futures import ThreadPoolExecutor

import dagster as dg
from filelock import FileLock

from assets.orchestration.locking import hold_dataset_lock
from tests.support.processes import wait_until


def test_run_that_waits_for_the_lock_is_tagged(registry_project):
    project = registry_project
    with project.open_instance() as instance, ThreadPoolExecutor(1) as pool:
        run_id = instance.add_run(dg.DagsterRun("shop_night")).run_id

        def get_lock_tag():
            return instance.get_run_by_id(run_id).tags.get("gati/lock")

        def get_tag_under_lock():
            with hold_dataset_lock(project.home, "shop", instance, run_id):
                return get_lock_tag()

        with FileLock(project.directory.path / "lock"):
            future = pool.submit(get_tag_under_lock)
            assert wait_until(get_lock_tag, interval=0.02) == "waiting for another run"
        assert future.result() == "acquired"
    assert not project.directory.is_locked()

"""The CPUs available to this process, and the environment variables that libraries start with."""

import math
import os
import platform
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")


def get_cpu_count() -> int:
    """Return the usable CPU count: the lower of the CPU affinity and the cgroup quota, rounded up.

    `joblib.cpu_count` is similar, but importing it loads NumPy, which delays every command.
    """
    quotas = [_read_cpu_quota(directory) for directory in _list_cgroup_directories()]
    limits = [math.ceil(quota) for quota in quotas if quota is not None]
    return min([os.process_cpu_count() or 1, *limits])


def configure_environment() -> None:
    """Set the variables that MLflow, Keras, TensorFlow and BLAS read when they are imported."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # The variable overrides the backend in ~/.keras/keras.json, which other projects share.
    if not os.environ.get("KERAS_BACKEND"):
        os.environ["KERAS_BACKEND"] = "tensorflow"

    cpu_count = get_cpu_count()
    # The Bi-LSTM's two directions run concurrently, so each op gets half of the CPUs.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(cpu_count // 2, 1)))
    if cpu_count < (os.process_cpu_count() or 1):
        # TensorFlow, OpenBLAS and Arrow size their thread pools without regard to a cgroup quota.
        os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(cpu_count))
        os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count))
    if platform.machine() == "x86_64":
        # TensorFlow disables oneDNN without AVX-512, where it still saves a third of the step time.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def _list_cgroup_directories() -> list[Path]:
    """Return the directories of this process's cgroup and its ancestors, for cgroup v1 and v2."""
    try:
        memberships = CGROUP_MEMBERSHIP_PATH.read_text().splitlines()
    except OSError:
        return []
    directories = []
    for membership in memberships:
        _, controllers, cgroup_path = membership.split(":", 2)
        if not controllers:
            mount_point = CGROUP_ROOT
        elif "cpu" in controllers.split(","):
            mount_point = CGROUP_ROOT / "cpu"
        else:
            continue
        relative_path = Path(cgroup_path.lstrip("/"))
        directories += [mount_point / path for path in (relative_path, *relative_path.parents)]
    return directories


def _read_cpu_quota(directory: Path) -> float | None:
    """Return the quota of the cgroup at `directory` in CPUs, or None if it has no quota."""
    try:
        if (directory / "cpu.max").exists():
            quota, period = (directory / "cpu.max").read_text().split()
        else:
            quota = (directory / "cpu.cfs_quota_us").read_text().strip()
            period = (directory / "cpu.cfs_period_us").read_text()
        return None if quota in ("max", "-1") else int(quota) / int(period)
    except OSError, ValueError:
        return None

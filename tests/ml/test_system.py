import json
import os
import subprocess
import sys

import pytest

from ml import system

THREAD_VARIABLES = ["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"]


@pytest.fixture
def write_cgroup(tmp_path, monkeypatch):
    """Simulate a process whose affinity is 64 CPUs, with its cgroup files under `tmp_path`."""
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(system, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(system, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write_files


def build_v1_files(quota):
    return {
        "membership": "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a",
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
    }


def run_python(program, environment=None):
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, text=True, env=environment).strip()


@pytest.mark.parametrize(
    ("files", "expected_count"),
    [
        ({}, 64),
        ({"membership": "0::/", "cpu.max": "max 100000"}, 64),
        ({"membership": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"membership": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"membership": "0::/", "cpu.max": "9900000 100000"}, 64),
        ({"membership": "0::/", "cpu.max": ""}, 64),
        ({"membership": "0::/a/b", "a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        (build_v1_files(400_000), 4),
        (build_v1_files(-1), 64),
    ],
)
def test_cpu_count_is_the_lower_of_affinity_and_quota(write_cgroup, files, expected_count):
    write_cgroup(files)
    assert system.get_cpu_count() == expected_count


def test_thread_pools_are_sized_by_the_quota(write_cgroup, monkeypatch):
    write_cgroup({"membership": "0::/", "cpu.max": "400000 100000"})
    monkeypatch.setattr(os, "environ", {})
    system.configure_environment()
    assert [os.environ[name] for name in THREAD_VARIABLES] == ["2", "4", "4"]


def test_variables_set_by_the_user_are_preserved(write_cgroup, monkeypatch):
    write_cgroup({"membership": "0::/", "cpu.max": "400000 100000"})
    user_variables = dict.fromkeys(THREAD_VARIABLES, "7") | {"KERAS_BACKEND": "jax"}
    monkeypatch.setattr(os, "environ", dict(user_variables))
    system.configure_environment()
    assert user_variables.items() <= os.environ.items()


def test_backend_in_keras_json_is_ignored(tmp_path):
    (tmp_path / "keras.json").write_text(json.dumps({"backend": "torch"}))
    environment = os.environ | {"KERAS_HOME": str(tmp_path)}
    del environment["KERAS_BACKEND"]
    program = "import ml.layers, keras; print(keras.backend.backend())"
    assert run_python(program, environment) == "tensorflow"


@pytest.mark.parametrize(
    ("modules", "slow_packages"),
    [
        (
            "ml.records, ml.schema, ml.settings, ml.errors, ml.console, ml.system, "
            "expectations.settings, expectations.rules",
            {"numpy", "pandas", "pyarrow", "mlflow"},
        ),
        (
            "ml.evaluation.results, ml.evaluation.metrics, ml.serving.rescore, expectations.gate",
            {"tensorflow", "keras"},
        ),
    ],
)
def test_modules_do_not_import_slow_packages(modules, slow_packages):
    imported_modules = run_python(f"import sys, {modules}; print(*sys.modules)").split()
    assert slow_packages.isdisjoint(imported_modules)

"""The measurements in docs/benchmarks.md. Run a module as `python -m benchmarks.<name>`."""

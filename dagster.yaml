# For `dagster dev` in this directory without DAGSTER_HOME. `gati` writes its own into its home.
telemetry:
  enabled: false
nux:
  enabled: false

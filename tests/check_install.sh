#!/usr/bin/env bash
# Installs gati from a wheel and from a git URL, and a registered model into an environment that
# has only its logged requirements. It downloads packages, so it is not part of `make test`.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
uv="$repo/.venv/bin/uv"
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
work="$temporary_directory/my 商店"
mkdir "$work" && cd "$work"

install() { "$uv" venv --quiet --python "$repo/.venv/bin/python" "$1" && "$uv" pip install --quiet --python "$1" "${@:2}"; }

echo "From a wheel"
"$uv" build --quiet --wheel --out-dir dist "$repo"
install wheel dist/*.whl
wheel/bin/gati generate taobao-ads logs --users 2000 --events-per-user 20
wheel/bin/gati run taobao-ads --input logs --models gati-rs --set training.epochs=1

echo "From a git URL"
install git "git+file://$repo"
git/bin/gati run taobao-ads --input logs --models logistic --set training.epochs=2 --home other
read -r dagster mlflow < <(cd "$repo" && .venv/bin/python -c 'from tests.support.processes import find_free_port as f; print(f(), f())')
for environment in wheel git; do
  "$environment/bin/gati" ui --port "$dagster" --mlflow-port "$mlflow" &
  curl_command=(curl --fail --silent --retry 240 --retry-delay 1 --retry-all-errors)
  "${curl_command[@]}" "http://127.0.0.1:$dagster/graphql" --json '{"query": "{assetNodes {id}}"}' >assets.json || true
  "${curl_command[@]}" "http://127.0.0.1:$mlflow/api/2.0/mlflow/registered-models/get?name=taobao-ads" >model.json || true
  kill $! && wait $!
  grep -q champion assets.json && grep -q champion model.json || { echo "The UIs do not show the champion."; exit 1; }
done

echo "The model's own environment"
model=$(dirname "$(find .gati/mlflow -name MLmodel)")
install model_environment --requirements "$model/requirements.txt"
PATH=/nonexistent model_environment/bin/python - "$model" <<'PYTHON'
import importlib.util, sys
import mlflow, pandas

assert not any(map(importlib.util.find_spec, ["ml", "pyspark", "dagster"]))
request = pandas.DataFrame([{"candidate__item": ["1", "2"], "events__cate": ["3"]}])
(scores,) = mlflow.pyfunc.load_model(sys.argv[1]).predict(request)["click_probability"]
assert len(scores) == 2 and all(0 < score < 1 for score in scores), scores
print(scores)
PYTHON
echo "All three installs work."

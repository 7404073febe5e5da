"""Generates docs/settings.md: python -m tests.support.settings_page"""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from assets.config.dataset import DatasetConfig, HistoryConfig
from assets.config.platform import Platform, SparkSettings
from assets.config.tables import TableConfig

PATH = Path(__file__).parents[2] / "docs/settings.md"
INTRODUCTION = """# Settings

A setting is a key of the data set's TOML description. From weakest to strongest: the default, the
profile, the description, remembered settings, `--settings FILE`, and `--set key=value`. An unknown
key is an error that names the nearest right one.

```sh
gati run shop.toml --set training.epochs=5 --set model.hidden=256,128
gati run taobao-ads --models gati-rs --remember    # later and scheduled runs keep these settings
```

`--input` is always remembered. In Dagster's Launchpad, the partition is the day, and the `run`
resource takes `profile`, `epochs`, `seed`, and a list of `settings` in the form of `--set`. Its
`day` is for a run that is launched without a partition.
"""


def render_section(title, model):
    lines = [f"\n## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    for name, field in model.model_fields.items():
        if field.description:
            default = None if field.is_required() else to_jsonable_python(field.default)
            default_text = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
            lines.append(
                f"| `{name}` | {default_text} | {field.description.replace('|', '&#124;')} |"
            )
    return "\n".join(lines) + "\n"


def render_page():
    sections = {
        "Top level": DatasetConfig,
        "`[impressions]`, `[events]`, `[users]`, `[items]`": TableConfig,
        "`[histories.NAME]`": HistoryConfig,
    }
    for name, field in DatasetConfig.model_fields.items():
        if isinstance(field.default, BaseModel):
            sections[f"`[{name}]`"] = type(field.default)
    sections |= {
        "`platform.toml`, in the home": Platform,
        "`[spark]` in `platform.toml`": SparkSettings,
    }
    return INTRODUCTION + "".join(render_section(*entry) for entry in sections.items())


if __name__ == "__main__":
    PATH.write_text(render_page())

"""Notifying the operator that a run failed, was refused or had no data."""

import html
import logging
import os

from .outcomes import RunOutcome

WEBHOOK_VARIABLE = "GATI_WEBHOOK_URL"


def send_alert(dataset: str, outcome: RunOutcome, reasons: list[str], run_id: str = "") -> None:
    """POST to the webhook, if one is set. `reasons` must not quote rows of the user's data."""
    if not (url := os.environ.get(WEBHOOK_VARIABLE)):
        return
    import requests

    # Chat services display `text`, and treat &, < and > as markup.
    text = html.escape(f"gati, {dataset}: {outcome}. {' '.join(reasons)}", quote=False)
    body = {"text": text, "dataset": dataset, "outcome": outcome, "reasons": reasons, "run": run_id}
    try:
        requests.post(url, json=body, timeout=10).raise_for_status()
    except requests.RequestException as error:
        # The error's message contains the URL, which is a secret.
        logging.getLogger(__name__).warning("The webhook failed: %s", type(error).__name__)

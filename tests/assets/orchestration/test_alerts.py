from assets.orchestration.alerts import send_alert
from assets.orchestration.outcomes import RunOutcome
from tests.support.processes import find_free_port


def test_text_is_escaped_for_chat_services_and_the_reasons_are_not(alerts):
    send_alert("shop", RunOutcome.REFUSED, ["AUC < 0.5"], "run-1")
    assert alerts == [
        {
            "text": "gati, shop: refused. AUC &lt; 0.5",
            "dataset": "shop",
            "outcome": "refused",
            "reasons": ["AUC < 0.5"],
            "run": "run-1",
        }
    ]


def test_failed_webhook_is_logged_without_its_url(monkeypatch, caplog):
    monkeypatch.setenv("GATI_WEBHOOK_URL", f"http://127.0.0.1:{find_free_port()}/secret")
    send_alert("shop", RunOutcome.CRASH, [])
    assert "The webhook failed" in caplog.text and "secret" not in caplog.text

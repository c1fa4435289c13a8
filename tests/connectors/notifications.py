"""Sample notifications for the destination tests."""

from msgspec.structs import replace

from burnwarden.domain.notifications.model import Notification, Section

RUNBOOK = """\
## Check the cooling

1. Read the **inlet** temperature in [the dashboard](https://grafana.example.com/d/dcgm?var-node=a&b=1).
   - Above 35 °C: call facilities.
2. On the node:

   ```sh
   nvidia-smi -q -d TEMPERATURE | grep -E 'Current|Slowdown'
   ```
3. Release it with `burnwarden node release NODE`.

| XID | Action |
|---|---|
| 79 | Reseat |
"""

HOT = Notification(
    key="bw-prod-a-12-ticket",
    event_id="bw-prod-a-41",
    channel="ticket",
    incident=12,
    title="gpu-07 is too hot, and is cordoned",
    severity="critical",
    source="gpu-07",
    cluster="prod-a",
    note="GPU 3 is 2 °C from its slowdown temperature.",
    facts=[
        ("Node", "gpu-07"),
        ("Graph", "https://prometheus.example.com/graph?g0.expr=DCGM_FI_DEV_GPU_TEMP"),
    ],
    sections=[Section("History", ["2026-12-20: XID 79", "2026-12-28: too hot"])],
    runbook=RUNBOOK,
    runbook_url="https://wiki.example.com/thermal",
    link="https://burnwarden.example.com/incidents/12",
)


def build_notification(**changes):
    return replace(HOT, **changes)


def build_notification_with_text(text):
    """Return a notification with `text` in every field that can contain alert text."""
    return build_notification(
        title=text,
        source=text,
        cluster=text,
        note=text,
        facts=[(text, text)],
        sections=[Section(text, [text])],
        runbook="",
        runbook_url=text,
    )

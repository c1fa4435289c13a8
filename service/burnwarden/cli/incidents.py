"""Commands that list, show and act on incidents."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from operator import itemgetter
from typing import Any

import click

from burnwarden.cli.actions import format_action_kind
from burnwarden.cli.client import Client
from burnwarden.cli.options import (
    ShowByDefault,
    json_option,
    limit_option,
    optional_reason_option,
    since_option,
    until_option,
    version_option,
    with_client,
)
from burnwarden.cli.output import (
    escape_line,
    format_relative_time,
    format_time,
    print_facts,
    print_json,
    print_more,
    print_table,
    print_text,
)
from burnwarden.cli.tasks import print_tasks
from burnwarden.domain.incidents.versions import format_approve_command

Item = Mapping[str, Any]
_ID = click.IntRange(1)
_KINDS = ("node", "slo", "alert", "system", "group", "blocked", "storm")
_PHASE_LABELS = {
    "wanted": "cordon requested",
    "blocked": "cordon blocked",
    "cordoning": "being cordoned",
    "out": "node is out",
    "releasing": "being released",
    "simulated": "would be out",
    "foreign": "cordoned externally",
    "failed": "cordon failed",
    "uncordoned": "in service, unrepaired",
    "absent": "node was deleted",
}


@click.command("incidents")
@click.argument("incident_id", metavar="[ID]", type=_ID, required=False)
@click.option("--state", type=click.Choice(["open", "closed"]))
@click.option("--attention", is_flag=True, default=None, help="Only incidents that need attention.")
@click.option("--node", metavar="NAME")
@click.option("--kind", type=click.Choice(_KINDS))
@click.option("--severity", type=click.Choice(["critical", "error", "warning", "info"]))
@click.option("--runbook", metavar="NAME")
@since_option
@until_option
@click.option(
    "--member-of", metavar="ID", type=_ID, help="The open members of a group, blocked or storm incident."
)
@limit_option
@json_option
@with_client
def list_incidents(
    client: Client, incident_id: int | None, limit: int, as_json: bool, **filters: Any
) -> None:
    """List incidents, newest first. With an ID, show that one and its timeline."""
    if incident_id is not None:
        _print_incident(client, incident_id, as_json=as_json, runbook=False)
        return
    page = client.fetch_items("incidents", limit, **filters)
    if as_json:
        print_json(page)
        return
    print_incidents(page["items"], empty="No incidents. `burnwarden test-alert` creates one.")
    print_more(page)
    if page["items"]:
        print_text("`burnwarden incidents ID` shows an incident's timeline.", err=True, dim=True)


@click.group("incident", cls=ShowByDefault)
def incident_group() -> None:
    """Show, acknowledge, approve, reject or close an incident. `incident ID` is short for `show ID`."""


@incident_group.command("show")
@click.argument("incident_id", metavar="ID", type=_ID)
@click.option("--runbook", is_flag=True, help="Also print its runbooks' text.")
@json_option
@with_client
def show_incident(client: Client, incident_id: int, runbook: bool, as_json: bool) -> None:
    """Show an incident's state, alerts and timeline."""
    _print_incident(client, incident_id, as_json=as_json, runbook=runbook)


@incident_group.command("comment")
@click.argument("incident_id", metavar="ID", type=_ID)
@click.argument("text")
@json_option
@with_client
def add_comment(client: Client, incident_id: int, text: str, as_json: bool) -> None:
    """Add a comment to an incident's timeline and tickets."""
    _print_result(client.post(f"incidents/{incident_id}/comment", {"text": text}), "Commented on", as_json)


def _add_command(name: str, past_tense_verb: str, summary: str, *, is_approval: bool = False) -> None:
    @click.argument("incident_id", metavar="ID", type=_ID)
    @optional_reason_option
    @version_option
    @json_option
    @with_client
    def send_command(client: Client, incident_id: int, as_json: bool, **body: object) -> None:
        _print_result(client.post(f"incidents/{incident_id}/{name}", body), past_tense_verb, as_json)

    ask_option = click.option(
        "--ask", default="", metavar="NAME", help="The approval request, if several are pending."
    )
    nodes_option = click.option(
        "--nodes", type=click.IntRange(1), metavar="N", help="Fail if more than N nodes are affected."
    )
    incident_group.command(name, help=summary)(
        ask_option(nodes_option(send_command)) if is_approval else send_command
    )


_add_command("acknowledge", "Acknowledged", "Acknowledge an incident.")
_add_command(
    "approve",
    "Approved",
    "Approve a pending request, on each node of a group or blocked incident.",
    is_approval=True,
)
_add_command(
    "reject",
    "Rejected",
    "Reject a pending request, on each node of a group or blocked incident.",
    is_approval=True,
)
_add_command("release", "Released", "Release its node, or the nodes of a group that no operator holds.")
_add_command("close", "Closed", "Close an incident. Its firing alerts cause no further action.")
_acknowledge = incident_group.commands["acknowledge"]
incident_group.add_command(
    click.Command("ack", params=_acknowledge.params, callback=_acknowledge.callback, hidden=True)
)


def format_state(item: Item) -> str:
    if item["state"] == "closed":
        return "closed"
    if item["asks"]:
        return "needs approval"
    if item["troubles"]:
        return "needs attention"
    return _PHASE_LABELS[item["cordon"]["phase"]] if item["cordon"] else "open"


def print_incidents(items: Iterable[Item], empty: str = "None.") -> None:
    print_table(
        ("id", "opened", "severity", "state", "runbook", "title"),
        [
            (
                item["id"],
                format_relative_time(item["opened_at"]),
                item["severity"],
                format_state(item),
                item["runbook"],
                _format_title(item),
            )
            for item in items
        ],
        empty=empty,
    )


def print_timeline(entries: Iterable[Item]) -> None:
    rows = [(format_time(entry["at"]), entry["actor"], entry["text"]) for entry in entries]
    print_table(("time", "who", "what"), rows, empty="The timeline is empty.", truncate=False)


def list_cordon_facts(cordon: Item | None) -> list[tuple[str, object]]:
    if cordon is None:
        return []
    drain, health = cordon["drain"] or {}, cordon["health"] or {}
    return [
        (
            "cordon",
            f"{_PHASE_LABELS[cordon['phase']]}, since {format_time(cordon['since'])}: {cordon['reason']}",
        ),
        ("blocked because", cordon["blocked_reason"]),
        ("held by", cordon["kept_by"]),
        ("lemon", cordon["lemon"] or None),
        ("drain", drain.get("state")),
        *(
            ("job", f"{workload['kind']} {workload['name']}, {workload['gpus']} GPUs")
            for workload in drain.get("workloads", ())
        ),
        *(("drain blocked by", blocker) for blocker in drain.get("blockers", ())),
        ("health", health.get("detail")),
        ("healthy since", format_time(health.get("healthy_since"))),
    ]


def _format_title(item: Item) -> str:
    return f"[drill] {item['title']}" if item["drill"] else str(item["title"])


def _print_incident(client: Client, incident_id: int, *, as_json: bool, runbook: bool) -> None:
    detail = client.get(f"incidents/{incident_id}")
    if as_json:
        print_json(detail)
        return
    print_text(f"Incident {incident_id}: {escape_line(_format_title(detail))}", bold=True)
    print_facts(
        [
            ("state", format_state(detail)),
            ("version", detail["version"]),
            ("severity", detail["severity"]),
            ("opened", f"{format_time(detail['opened_at'])} ({format_relative_time(detail['opened_at'])})"),
            ("closed", format_time(detail["closed_at"])),
            ("detail", detail["detail"]),
            ("runbook", detail["runbook"]),
            ("acknowledged by", detail["acknowledged_by"]),
            ("group", detail["group"]),
            *list_cordon_facts(detail["cordon"]),
            ("stage", detail["stage"]),
            *(("escalation", escalation) for escalation in detail["troubles"]),
            *(("waits for", wait_reason) for wait_reason in detail["waits"]),
            *((link["destination"], link["url"] or link["ref"]) for link in detail["links"]),
        ]
    )
    for name, question in detail["asks"].items():
        command = format_approve_command(incident_id, name, detail["ask_versions"][name])
        print_text(f"\n{escape_line(question)}\n  {escape_line(command)}", fg="yellow")
    if detail["alerts"]:
        print_text()
        rows = [
            (alert["name"], alert["state"], format_time(alert["starts_at"]), _format_labels(alert))
            for alert in detail["alerts"]
        ]
        print_table(("alert", "state", "started", "labels"), rows)
    if detail["tasks"]:
        print_text()
        print_tasks(detail["tasks"])
    if detail["members"]:
        print_text(f"\nIt aggregates {detail['members_total']:,} incidents:")
        print_incidents(detail["members"])
    print_text()
    print_timeline(_fetch_full_timeline(client, detail))
    for text in detail["runbooks"] if runbook else ():
        print_text(f"\n{text['text']}")


def _fetch_full_timeline(client: Client, detail: Item) -> list[Item]:
    """Add the entries that `detail` omits. It has the initial entries, and only the newest of the others."""
    timeline: list[Item] = detail["timeline"]
    if not detail["timeline_omitted"]:
        return timeline
    get_key = itemgetter("at", "actor", "text")
    included_counts = Counter(map(get_key, timeline))
    omitted: list[Item] = []
    for entry in client.fetch_items("log", incident=detail["id"])["items"]:
        included_counts[get_key(entry)] -= 1
        if included_counts[get_key(entry)] < 0:
            omitted.append(entry)
    included_action_ids = {action["id"] for action in detail["actions"]}
    for action in client.fetch_items("actions", incident=detail["id"])["items"]:
        if action["id"] not in included_action_ids:
            omitted.append(_to_timeline_entry(action))
    return sorted([*reversed(omitted), *timeline], key=lambda entry: datetime.fromisoformat(entry["at"]))


def _to_timeline_entry(action: Item) -> Item:
    target = f" to {action['destination']}" if action["destination"] else ""
    result = f" ({action['result']})" if action["result"] else ""
    description = format_action_kind(action).capitalize()
    text = f"{description}{target}: {action['state']}{result}. Why: {action['reason']}"
    return {"at": action["finished_at"] or action["created_at"], "actor": "burnwarden", "text": text}


def _format_labels(alert: Item) -> str:
    return " ".join(f"{name}={value[:200]}" for name, value in alert["labels"].items() if name != "alertname")


def _print_result(item: Item, past_tense_verb: str, as_json: bool) -> None:
    if as_json:
        print_json(item)
    else:
        print_text(
            escape_line(f"{past_tense_verb} incident {item['id']} ({format_state(item)}): {item['title']}")
        )

import click

from burnwarden.cli.client import Client
from burnwarden.cli.incidents import Item, print_timeline
from burnwarden.cli.options import json_option, parse_labels, with_client
from burnwarden.cli.output import print_json, print_text

_POLL_TIMEOUT_SECONDS = 30


@click.command("test-alert")
@click.argument("labels", metavar="[LABEL=VALUE]...", nargs=-1, callback=parse_labels)
@click.option("--keep", is_flag=True, help="Leave it firing, until `burnwarden incident close`.")
@click.option("--for-real", is_flag=True, help="Let it cordon a node or freeze a scope.")
@json_option
@with_client
def send_test_alert(
    client: Client, labels: dict[str, str], keep: bool, for_real: bool, as_json: bool
) -> None:
    """Send an alert, show what was done about it, and resolve it.

    Its pages and tickets are real. By default it is a warning, which opens a ticket; `severity=critical`
    pages. Exits with 1 if something could not be delivered.
    """
    response = client.post("test-alert", {"labels": labels, "for_real": for_real})
    path = f"incidents/{response['incident']['id']}"
    try:
        incident = client.poll_until(path, _has_finished_actions, _POLL_TIMEOUT_SECONDS)
    finally:
        if not keep:
            client.post("test-alert", {"labels": response["labels"], "resolved": True})
    if as_json:
        print_json(incident)
    else:
        print_text(f"Incident {incident['id']}: {incident['title']}\n", bold=True)
        print_timeline(incident["timeline"])
        print_text("\nThe test alert still fires." if keep else "\nThe test alert has been resolved.")
    if not _has_finished_actions(incident) or any(
        action["state"] == "failed" for action in incident["actions"]
    ):
        raise click.ClickException("not everything was delivered; the timeline shows why")


def _has_finished_actions(incident: Item) -> bool:
    """Return whether the cordon and deliveries are done. Drains and health checks can take hours."""
    if incident["cordon"] and incident["cordon"]["phase"] in ("wanted", "cordoning"):
        return False
    unfinished_actions = (
        action for action in incident["actions"] if action["state"] in ("pending", "running")
    )
    return all(action["kind"] in ("drain", "verify") for action in unfinished_actions)

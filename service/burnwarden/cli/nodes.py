"""Commands that list, show and act on nodes."""

import re
from collections.abc import Callable
from typing import Any

import click

from burnwarden.cli.client import Client, quote_path_segment
from burnwarden.cli.incidents import Item, list_cordon_facts, print_incidents
from burnwarden.cli.options import (
    ShowByDefault,
    json_option,
    label_option,
    limit_option,
    optional_reason_option,
    reason_option,
    version_option,
    with_client,
)
from burnwarden.cli.output import (
    escape_line,
    format_time,
    print_facts,
    print_json,
    print_page,
    print_table,
    print_text,
)

_STATES = ("ready", "alerting", "blocked", "cordoned", "foreign", "not-ready", "planned")
_POLL_TIMEOUT_SECONDS = 20
_BULK_TIMEOUT_SECONDS = 600

hostlist_argument = click.argument("hostlists", metavar="[HOSTLIST]...", nargs=-1)
drain_option = click.option(
    "--drain", type=click.Choice(["wait", "evict"]), help="Also drain it: when its jobs end, or at once."
)


@click.command("nodes")
@click.option("--state", type=click.Choice(_STATES))
@click.option("--attention", is_flag=True, default=None, help="Only nodes that need attention.")
@click.option("--pool", metavar="NAME")
@click.option("--domain", metavar="NAME", help="A rack or zone.")
@click.option("--search", metavar="TEXT", help="Part of the name.")
@label_option
@click.option("--all", is_flag=True, help="Also CPU and control-plane nodes.")
@limit_option
@json_option
@with_client
def list_nodes(client: Client, limit: int, as_json: bool, labels: dict[str, str], **filters: Any) -> None:
    """List GPU nodes."""
    _print_nodes(client, limit, as_json, labels, **filters)


def _print_nodes(client: Client, limit: int, as_json: bool, labels: dict[str, str], **filters: Any) -> None:
    label_pairs = [f"{name}={value}" for name, value in labels.items()]
    page = client.fetch_items("nodes", limit, label=label_pairs, **filters)
    print_page(
        page,
        ("node", "state", "gpus", "pool", "domain", "incident", "strikes", "reason"),
        [
            (
                *(
                    item["name"],
                    item["state"],
                    f"{item['allocatable_gpus']}/{item['gpus']}",
                    item["pool"],
                    item["domain"],
                ),
                *(item["incident"], item["strikes"], _format_reason(item)),
            )
            for item in page["items"]
        ],
        empty="No node matches the filters."
        if labels or any(value for name, value in filters.items() if name != "all")
        else "No nodes. `burnwarden status` shows whether a cluster is configured.",
        as_json=as_json,
    )


@click.group("node", cls=ShowByDefault)
def node_group() -> None:
    """Show, cordon, hold or release a node. `node NAME` is short for `node show NAME`.

    Each command takes a node, a host list such as 'gpu-[001-040],gpu-077', or --label.
    """


@node_group.command("show")
@hostlist_argument
@label_option
@json_option
@with_client
def show_node(client: Client, hostlists: tuple[str, ...], labels: dict[str, str], as_json: bool) -> None:
    """Show a node's state, strikes and history, or one row for each of several nodes."""
    if not _is_single_node(name := ",".join(hostlists), labels):
        _print_nodes(client, 0, as_json, labels, nodes=name or None, all=bool(name))
        return
    detail = client.get(f"nodes/{quote_path_segment(name)}")
    if as_json:
        print_json(detail)
        return
    print_facts(
        [
            *(
                (key, detail[key])
                for key in ("name", "state", "ready", "pool", "domain", "incident", "version")
            ),
            ("gpus", f"{detail['allocatable_gpus']} of {detail['gpus']} allocatable"),
            ("cordoned by", detail["cordoned_by"]),
            ("planned work", detail["planned_work"]),
            *(list_cordon_facts(detail["cordon"]) or [("reason", detail["reason"])]),
            *(
                ("strike", f"{format_time(strike['at'])} {strike['detail']}")
                for strike in detail["strike_history"]
            ),
        ]
    )
    print_text()
    print_incidents(detail["history"], empty="It has had no incident.")


@node_group.command("cordon")
@hostlist_argument
@label_option
@reason_option
@drain_option
@version_option
@json_option
@with_client
def cordon_node(client: Client, as_json: bool, **body: Any) -> None:
    """Cordon a node manually. Only an admin's cordon may exceed the guards."""
    _send_command(client, "cordon", body, "out of service", as_json, _is_cordoned)


@node_group.command("hold")
@hostlist_argument
@label_option
@optional_reason_option
@drain_option
@version_option
@json_option
@with_client
def hold_node(client: Client, as_json: bool, **body: Any) -> None:
    """Cordon a node if necessary, and keep it cordoned until an operator releases it."""
    _send_command(client, "hold", body, "held out", as_json, _is_cordoned)


@node_group.command("release")
@hostlist_argument
@label_option
@optional_reason_option
@version_option
@json_option
@with_client
def release_node(client: Client, as_json: bool, **body: Any) -> None:
    """Return a node to service, regardless of its alerts and health checks."""
    _send_command(client, "release", body, "released", as_json, lambda item: item["cordon"] is None)


@node_group.command("repaired")
@hostlist_argument
@label_option
@optional_reason_option
@version_option
@json_option
@with_client
def mark_repaired(client: Client, as_json: bool, **body: Any) -> None:
    """Clear a node's strikes, and approve its release once its health check passes."""
    _send_command(client, "repaired", body, "marked repaired", as_json)


@node_group.command("load-test")
@hostlist_argument
@click.argument("result", type=click.Choice(["passed", "failed"]))
@label_option
@optional_reason_option
@json_option
@with_client
def report_load_test(client: Client, result: str, as_json: bool, **body: Any) -> None:
    """Report a load test's result, for a runbook that requires one before release."""
    _send_command(
        client, "load-test", body | {"passed": result == "passed"}, f"recorded as {result}", as_json
    )


def _is_single_node(hostlist: str, labels: dict[str, str]) -> bool:
    if bool(hostlist) == bool(labels):
        raise click.UsageError("give either a node, a host list such as 'gpu-[001-040]', or --label")
    is_ipv6_address = hostlist.startswith("[") and ":" in hostlist
    return not labels and (is_ipv6_address or not re.search(r"[\[,\s]", hostlist))


def _send_command(
    client: Client,
    command: str,
    body: dict[str, Any],
    expected_state: str,
    as_json: bool,
    is_done: Callable[[Item], bool] = lambda _: True,
) -> None:
    """Send `command` to the selected nodes. Exit with 1 unless each of them reaches `expected_state`."""
    hostlist, labels = ",".join(body.pop("hostlists")), body.pop("labels")
    if _is_single_node(hostlist, labels):
        incident = client.post(f"nodes/{quote_path_segment(hostlist)}/{command}", body)
        _wait_for_node(client, incident, is_done, expected_state, as_json)
        return
    if body.pop("version", ""):
        raise click.UsageError("--version applies to a single node")
    client.timeout = _BULK_TIMEOUT_SECONDS
    selection = {"nodes": hostlist, "labels": labels, "wait_seconds": _POLL_TIMEOUT_SECONDS}
    response = client.post(f"node-commands/{command}", body | selection)
    results = response["results"]
    done_count = sum(result["outcome"] == "done" for result in results)
    if as_json:
        print_json(response)
    else:
        columns = ("node", "outcome", "incident", "detail")
        print_table(columns, [[result[column] for column in columns] for result in results], truncate=False)
        print_text(f"{done_count} of {len(results)} nodes are {expected_state}.")
    if done_count < len(results):
        raise SystemExit(1)


def _format_reason(item: Item) -> str | None:
    blocked_reason = item["cordon"] and item["cordon"]["blocked_reason"]
    reason: str | None = blocked_reason or item["reason"] or item["planned_work"] or item["cordoned_by"]
    return reason


def _is_cordoned(incident: Item) -> bool:
    return bool(incident["cordon"]) and incident["cordon"]["phase"] in ("out", "foreign")


def _wait_for_node(
    client: Client, incident: Item, is_done: Callable[[Item], bool], expected_state: str, as_json: bool
) -> None:
    """Wait until `is_done` is true, so that the next line of a script can rely on the node's state."""
    if not is_done(incident):
        incident = client.poll_until(f"incidents/{incident['id']}", is_done, _POLL_TIMEOUT_SECONDS)
    if not is_done(incident):
        raise click.ClickException(
            f"{escape_line(incident['subject'])} is not {expected_state} yet. The command is recorded; "
            f"`burnwarden incidents {incident['id']}` shows its progress."
        )
    _print_result(incident, expected_state, as_json)


def _print_result(incident: Item, expected_state: str, as_json: bool) -> None:
    if as_json:
        print_json(incident)
        return
    print_text(f"{incident['subject']} is {expected_state} (incident {incident['id']}).")
    print_facts(("waits for", wait_reason) for wait_reason in incident["waits"])

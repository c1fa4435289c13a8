"""Error budgets, freezes and the deploy gate."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from burnwarden.cli.client import Client, ClientError, quote_path_segment
from burnwarden.cli.options import (
    ShowByDefault,
    json_option,
    limit_option,
    parse_time,
    reason_option,
    since_option,
    until_option,
    with_client,
)
from burnwarden.cli.output import (
    format_relative_time,
    format_time,
    print_facts,
    print_json,
    print_more,
    print_table,
    print_text,
)
lazy from burnwarden.domain.units import format_duration

Item = Mapping[str, Any]
_STATES = ("ok", "warning", "frozen", "unknown")


@click.command("may-deploy")
@click.argument("scope")
@click.option("--change", metavar="ID", help="The ID of the change, which may have its own exception.")
@click.option("--strict", is_flag=True, help="Also fail while one of the scope's budgets is unknown.")
@json_option
@with_client
def check_deploy_gate(client: Client, scope: str, change: str | None, strict: bool, as_json: bool) -> None:
    """Check whether changes to SCOPE are allowed.

    Exits with 0 if they are, 1 if SCOPE is frozen, and 2 if the service is unreachable or SCOPE is unknown.
    """
    status = client.get(f"policy/{quote_path_segment(scope)}", change=change or None)
    if not isinstance(status, dict) or "changes_allowed" not in status:
        raise ClientError(f"{client.url} returned no policy status for {scope!r}")
    if not status["changes_allowed"]:
        exit_code = 1 if status["state"] == "frozen" else 2
    else:
        exit_code = 2 if strict and status["unknown_slos"] and status["state"] != "frozen" else 0
    if as_json:
        print_json(status)
    else:
        _print_status(status)
        if exit_code and status["changes_allowed"]:
            print_text(f"--strict fails on unknown budgets: {', '.join(status['unknown_slos'])}.")
    raise SystemExit(exit_code)


@click.command("budgets")
@click.option("--scope", help="Only budgets of this scope.")
@click.option("--state", type=click.Choice(_STATES), help="Only budgets in this state.")
@click.option("--owner", help="Only budgets of this owner.")
@json_option
@with_client
def list_budgets(client: Client, as_json: bool, **filters: str | None) -> None:
    """List error budgets."""
    page = client.fetch_items("budgets", 0, **filters)
    if as_json:
        print_json(page)
        return
    print_table(
        ("slo", "state", "target", "remaining", "burn", "lasts", "coverage", "data", "scope"),
        [
            (
                item["name"],
                item["state"],
                f"{item['target'] * 100:g}%",
                _format_percent(item["remaining"]),
                _format_burn_rate(item),
                _format_time_to_exhaustion(item),
                _format_percent(item["coverage"]),
                format_relative_time(item["as_of"]),
                item["scope"],
            )
            for item in page["items"]
        ],
        empty="No budgets.",
    )
    for item in page["items"]:
        if item["group"]:
            print_text(f"{item['name']}: showing {item['group']}, the worst of {item['group_count']} groups.")
    for problem in sorted({item["problem"] for item in page["items"]} - {""})[:5]:
        print_text(f"Not synced: {problem}", err=True)


@click.group("budget", cls=ShowByDefault)
def budget_group() -> None:
    """Show an error budget and what spent it. `budget NAME` is short for `budget show NAME`."""


@budget_group.command("show")
@click.argument("name")
@json_option
@with_client
def show_budget(client: Client, name: str, as_json: bool) -> None:
    """Show a budget, with its gaps, exclusions and causes."""
    item = client.get(f"budgets/{quote_path_segment(name)}")
    if as_json:
        print_json(item)
        return
    counts = f"{item['bad']:,.0f} bad of {item['total']:,.0f} {item['unit']}"
    print_facts(
        [
            ("SLO", f"{item['name']}: {item['title']}" if item["title"] else item["name"]),
            ("State", item["state"]),
            ("Why", item["reason"]),
            ("Grouped by", ", ".join(item["group_by"]) or None),
            ("Worst group", item["group"] or None),
            ("Target", f"{item['target'] * 100:g}% over {item['window']}"),
            ("Measured", None if item["sli"] is None else f"{item['sli']:.3%}: {counts}"),
            ("Weighted by", "time, since its SLI is a bare ratio" if item["weighted_by"] == "time" else None),
            ("Remaining", _format_percent(item["remaining"])),
            ("Burn rate", _format_burn_rate(item)),
            ("Lasts", _format_time_to_exhaustion(item)),
            ("Coverage", _format_percent(item["coverage"])),
            ("Newest data", format_relative_time(item["as_of"])),
            ("Scope", item["scope"]),
            ("Owner", item["owner"]),
            ("At most", item["consequence"]),
            *(
                ("No data", f"{format_time(gap['start'])} to {format_time(gap['end'])}")
                for gap in item["gaps"][-10:]
            ),
            *(("Excluded", _format_exclusion(exclusion)) for exclusion in item["exclusions"]),
            *(("Edited", f"{format_time(edit['at'])}: {edit['text']}") for edit in item["edits"]),
        ]
    )
    if item["groups"]:
        print_text("")
        _print_groups(item["groups"])
    if item["causes"]:
        print_text("\nCordons in the window, which are part of the spend above:")
        _print_charges("cause", item["causes"], item["currency"])


def _print_groups(groups: Sequence[Item]) -> None:
    rows = [
        (
            group["name"],
            group["state"],
            _format_percent(group["remaining"]),
            _format_burn_rate(group),
            f"{group['bad']:,.0f}",
            f"{group['total']:,.0f}",
            _format_percent(group["coverage"]),
            format_relative_time(group["as_of"]),
        )
        for group in groups
    ]
    print_table(("group", "state", "remaining", "burn", "bad", "total", "coverage", "data"), rows)


@budget_group.command("history")
@click.argument("name")
@click.option("--group", help="One group of a grouped SLO, such as queue=batch. By default, their sum.")
@since_option
@until_option
@click.option(
    "--step", default="1d", show_default=True, metavar="DURATION", help="The time that a row covers."
)
@json_option
@with_client
def show_budget_history(client: Client, name: str, as_json: bool, **period: str | None) -> None:
    """Show a budget over time, by default over its whole window."""
    page = client.get(f"budgets/{quote_path_segment(name)}/history", **period)
    if as_json:
        print_json(page)
        return
    rows = [
        (
            format_time(point["at"]),
            f"{max(point['total'] - point['good'], 0):,.0f}",
            f"{point['total']:,.0f}",
            _format_percent(point["remaining"]),
        )
        if point["total"] is not None
        else (format_time(point["at"]), None, None, "no data")
        for point in page["items"]
    ]
    print_table(("until", "bad", "total", "remaining"), rows)


@budget_group.command("spend")
@click.option(
    "--by", type=click.Choice(("cause", "node", "incident", "pool")), default="cause", show_default=True
)
@since_option
@until_option
@limit_option
@json_option
@with_client
def show_spend(client: Client, by: str, limit: int, as_json: bool, **period: str | None) -> None:
    """Show the GPU-hours lost to cordons, by default in the last 28 days."""
    page = client.fetch_items("spend", limit, by=by, **period)
    if as_json:
        print_json(page)
        return
    _print_charges(by, page["items"], page["currency"])
    print_more(page)


@budget_group.command("exclude")
@click.argument("name")
@click.option(
    "--since",
    "start",
    required=True,
    callback=parse_time,
    metavar="TIME",
    help="A time, or an age such as 2h.",
)
@click.option("--until", "end", default="now", callback=parse_time, metavar="TIME", help="By default, now.")
@reason_option
@json_option
@with_client
def add_exclusion(client: Client, name: str, as_json: bool, **body: str) -> None:
    """Exclude a period from a budget."""
    created = client.post(f"budgets/{quote_path_segment(name)}/exclusions", body)
    print_json(created) if as_json else print_text(f"Excluded {_format_exclusion(created)}")


@budget_group.command("include")
@click.argument("name")
@click.argument("exclusion", type=click.IntRange(1))
@json_option
@with_client
def remove_exclusion(client: Client, name: str, exclusion: int, as_json: bool) -> None:
    """Count an excluded period again. `budget NAME` shows the ids of its exclusions."""
    deleted = client.delete(f"budgets/{quote_path_segment(name)}/exclusions/{exclusion}")
    print_json(deleted) if as_json else print_text(f"Removed the exclusion: {_format_exclusion(deleted)}")


@click.command("freeze")
@click.argument("scope")
@reason_option
@click.option("--for", "duration", metavar="DURATION", help="Such as 12h. By default, until a thaw.")
@json_option
@with_client
def freeze_scope(client: Client, as_json: bool, **body: str | None) -> None:
    """Freeze changes to SCOPE."""
    created = client.post("freezes", body)
    until = format_time(created["expires_at"]) or "an operator thaws it"
    print_json(created) if as_json else print_text(f"{created['scope']} is frozen until {until}.")


@click.command("thaw")
@click.argument("scope")
@reason_option
@click.option(
    "--for", "duration", metavar="DURATION", help="How long to override other freezes.  [default: 4h]"
)
@json_option
@with_client
def thaw_scope(client: Client, as_json: bool, **body: str | None) -> None:
    """End the manual freezes of SCOPE, and temporarily override those from its budgets and incidents."""
    status = client.post("thaws", body)
    print_json(status) if as_json else _print_status(status)


@click.command("exception")
@click.argument("scope", required=False)
@click.option("--change", metavar="ID", help="Allow only the change that has this ID.")
@click.option("--reason", metavar="TEXT", help="The reason to record.")
@click.option("--for", "duration", metavar="DURATION", help="How long it lasts.  [default: 1h]")
@click.option("--revoke", type=click.IntRange(1), metavar="NUMBER", help="End an exception or a thaw early.")
@json_option
@with_client
def grant_or_revoke_exception(client: Client, revoke: int | None, as_json: bool, **body: str | None) -> None:
    """Temporarily allow changes to a frozen SCOPE, and record the reason."""
    if revoke and not any(body.values()):
        item = client.delete(f"exceptions/{revoke}")
        outcome = "is revoked"
    elif body["scope"] and body["reason"] and not revoke:
        item = client.post("exceptions", body)
        allowed = f"change {item['change']}" if item["change"] else "changes"
        outcome = f"allows {allowed} until {format_time(item['expires_at'])}"
    else:
        raise click.UsageError("give SCOPE and --reason, or else --revoke NUMBER")
    print_json(item) if as_json else print_text(
        f"{item['kind'].title()} {item['id']} for {item['scope']} {outcome}."
    )


@click.command("freezes")
@click.option("--scope", help="Only freezes of this scope.")
@click.option("--all", "include_ended", is_flag=True, help="Include freezes that have ended.")
@limit_option
@json_option
@with_client
def list_freezes(client: Client, scope: str | None, include_ended: bool, limit: int, as_json: bool) -> None:
    """List freezes, and the exceptions and thaws that cover them."""
    filters = {"scope": scope, "active": None if include_ended else True}
    page, overrides = (
        client.fetch_items("freezes", limit, **filters),
        client.fetch_items("exceptions", limit, **filters),
    )
    if as_json:
        print_json(page | {"exceptions": overrides["items"]})
        return
    rows = [
        (
            freeze["scope"],
            _format_freeze_cause(freeze),
            format_time(freeze["started_at"]),
            format_time(freeze["ended_at"] or freeze["expires_at"]),
            freeze["reason"],
        )
        for freeze in page["items"]
    ]
    print_table(("scope", "cause", "since", "until", "reason"), rows, empty="No freezes.")
    print_more(page)
    if overrides["items"]:
        print_text()
        print_table(
            ("number", "scope", "kind", "change", "by", "until", "reason"),
            [
                (
                    override["id"],
                    override["scope"],
                    override["kind"],
                    override["change"],
                    override["author"],
                    format_time(override["revoked_at"] or override["expires_at"]),
                    override["reason"],
                )
                for override in overrides["items"]
            ],
        )
        print_more(overrides)


def _print_status(status: Item) -> None:
    summary = "changes are allowed" if status["changes_allowed"] else "changes are NOT allowed"
    print_text(f"{status['scope']}: {status['state']}, {summary}", bold=True)
    for reason in status["reasons"]:
        print_text(f"  {reason}")


def _print_charges(grouping: str, charges: Sequence[Item], currency: str) -> None:
    rows = [
        (
            charge["name"],
            charge["cordons"],
            f"{charge['gpu_hours']:,.1f}",
            None if charge["cost"] is None else f"{charge['cost']:,.2f} {currency}",
        )
        for charge in charges
    ]
    print_table((grouping, "cordons", "gpu-hours", "cost"), rows, empty="No cordons.")


def _format_freeze_cause(item: Item) -> str:
    if item["kind"] == "manual":
        return f"by {item['author']}"
    return f"SLO {item['slo']}" if item["slo"] else f"incident {item['incident']}"


def _format_exclusion(item: Item) -> str:
    period = f"{format_time(item['start'])} to {format_time(item['end'])}"
    return f"#{item['id']}, {period}, by {item['author']}: {item['reason']}"


def _format_percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:.1%}"


def _format_burn_rate(item: Item) -> str | None:
    return None if item["burn_rate"] is None else f"{item['burn_rate']:.1f}x"


def _format_time_to_exhaustion(item: Item) -> str | None:
    seconds = item["exhausted_in_seconds"]
    return None if seconds is None else format_duration(seconds) if seconds else "spent"

"""The chart's Ingress against the application's real routes."""

from burnwarden.api.routes import list_api_routers
from burnwarden.console.routes import list_console_routers
from tests.deploy.chart import filter_by_kind, render_chart


def test_the_ingress_routes_everything_except_metrics():
    (ingress,) = filter_by_kind(
        render_chart(ingress={"enabled": True, "host": "burnwarden.example.com"}), "Ingress"
    )
    rules = ingress["spec"]["rules"][0]["http"]["paths"]

    def is_routed(path):
        return any(
            path == rule["path"]
            or (rule["pathType"] == "Prefix" and path.startswith(rule["path"].rstrip("/") + "/"))
            for rule in rules
        )

    paths = {
        route.path for router in (*list_api_routers(), *list_console_routers()) for route in router.routes
    }
    assert {path for path in paths if not is_routed(path)} == {"/metrics", "/metrics/drills"}

"""The console's routes. AuthenticationMiddleware treats them as public, and a session cookie guards them."""

from litestar import Router
from litestar.types import ControllerRouterHandler

from burnwarden.api.access import PUBLIC
from burnwarden.console import (
    assets,
    audit,
    budgets,
    drills,
    fleet,
    incidents,
    maintenance,
    oidc_signin,
    overview,
    rollouts,
    scorecard,
    signin,
)
from burnwarden.console.rendering import render_error_page


def list_console_routers() -> list[ControllerRouterHandler]:
    public_handlers = [signin.show_login_page, signin.sign_in, *oidc_signin.ROUTES, assets.serve_asset]
    session_handlers = [
        signin.sign_out,
        *overview.ROUTES,
        *incidents.ROUTES,
        *fleet.ROUTES,
        *maintenance.ROUTES,
        *rollouts.ROUTES,
        *budgets.ROUTES,
        *drills.ROUTES,
        *scorecard.ROUTES,
        *audit.ROUTES,
    ]
    return [
        Router(
            "/",
            route_handlers=handlers,
            guards=guards,
            opt={"role": PUBLIC},
            exception_handlers={Exception: render_error_page},
            include_in_schema=False,
        )
        for handlers, guards in ((public_handlers, []), (session_handlers, [signin.require_session]))
    ]

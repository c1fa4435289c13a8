"""What the fork server loads once, so that no forked `burnwarden` process has to."""

import gc
import importlib
import pkgutil

import alembic.command  # noqa: F401
import uvicorn  # noqa: F401
import uvloop  # noqa: F401

import burnwarden
from burnwarden.config.runbooks import load_runbooks
from burnwarden.config.settings import Settings
from burnwarden.config.slos import load_slos

for _module in pkgutil.walk_packages(burnwarden.__path__, "burnwarden."):
    if _module.name != "burnwarden.__main__":
        importlib.import_module(_module.name)

load_runbooks(Settings())
load_slos(Settings().slos)
gc.freeze()  # a collection in the child would copy every page

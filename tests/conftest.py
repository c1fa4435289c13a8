import gc
import os

from hypothesis import HealthCheck, settings

from tests.support.forkserver import enable_forking

pytest_plugins = [f"tests.support.{part}" for part in ("fixtures", "kubernetes", "slurm", "destinations")]

enable_forking()

# Use the same examples on every run, and no deadline that depends on machine load.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A developer's own settings must not reach the code under test.
for _name in [name for name in os.environ if name.startswith("BURNWARDEN_")]:
    del os.environ[_name]

# The Go servers then spend less CPU time on idle threads and garbage collection.
os.environ.update(GOMAXPROCS="1", GOGC="300")

_SLOW_DIRECTORIES = ("tests/e2e/", "tests/deploy/", "tests/workflows/", "tests/console/", "tests/runtime/")


def pytest_collection_modifyitems(items):
    """Start the slow files first, so that no worker runs one alone at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(_SLOW_DIRECTORIES))


def pytest_collection_finish():
    gc.freeze()  # the imported modules are never freed, so no collection needs to scan them
    gc.set_threshold(20_000, 20, 20)

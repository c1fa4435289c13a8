"""Fault injection. Each component gets its own seeded series of faults, concurrently with the others."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

LEASE_SECONDS = 4
# Each component's share of every twenty faults.
_SHARES = {"replica 0": 2, "replica 1": 2, "postgres": 1, "api server": 1, "pager": 7, "tracker": 7}


class Faults:
    def __init__(self, harness, seed):
        self._harness = harness
        self._seed = seed
        self._freezing = [threading.Lock() for _ in harness.replicas]
        self.done = []

    def run(self, count, seconds):
        """Inject `count` faults over about `seconds`, and leave every component running."""
        rotation = [component for turn in range(7) for component, share in _SHARES.items() if turn < share]
        counts = Counter(rotation[index % len(rotation)] for index in range(count))
        with ThreadPoolExecutor(len(counts)) as pool:
            for series in [
                pool.submit(self._inject_series, component, n, seconds) for component, n in counts.items()
            ]:
                series.result()

    def _inject_series(self, component, count, seconds):
        rng, started_at = random.Random(f"{self._seed} {component}"), time.monotonic()
        for index in range(count):
            time.sleep(max(0, started_at + seconds * (index + rng.random() * 0.7) / count - time.monotonic()))
            self.done.append(self._inject_fault(component, index, rng))

    def _inject_fault(self, component, index, rng):
        if component.startswith("replica"):
            replica_index = int(component[-1])
            with self._freezing[replica_index]:
                return (_kill_replica, _suspend_replica)[(index + replica_index) % 2](
                    self._harness.replicas[replica_index], rng
                )
        if component == "postgres":
            self._harness.postgres.kill()
            time.sleep(rng.uniform(0.2, 2))
            self._harness.postgres.start()
            return "PostgreSQL crashed"
        if component == "api server":
            return self._expire_watch(rng) if index % 2 else self._restart_api_server()
        fake = getattr(self._harness, component)
        failure = rng.choice(["hang", 429, 500, "drop", "stall"])
        fake.inject_failure(failure, retry_after=1 if failure == 429 else None)
        time.sleep(rng.uniform(0.5, 2.5))
        fake.clear_failure()
        return f"destination: {failure}"

    def _restart_api_server(self):
        self._harness.kubernetes.kill()
        self._harness.kubernetes.start()
        return "API server killed"

    def _expire_watch(self, rng):
        """Suspend a replica during a change and an API server restart, so that its watch expires."""
        replica_index, kubernetes = rng.randrange(2), self._harness.kubernetes
        with self._freezing[replica_index]:
            self._harness.replicas[replica_index].suspend()
            self._restart_api_server()
            kubernetes.patch_node(
                "cpu-0000", {"metadata": {"labels": {"touched": str(rng.randrange(10**9))}}}
            )
            self._restart_api_server()
            self._harness.replicas[replica_index].resume()
        return "watch expired"


def _kill_replica(replica, rng):
    replica.kill()
    time.sleep(rng.uniform(0, 1))
    for _ in range(30):
        try:
            replica.start()
        except AssertionError:  # it exits without its database; retry as Kubernetes would
            time.sleep(1)
        else:
            return "kill -9"
    raise AssertionError(f"a replica does not start again\n{replica.read_log(40)}")


def _suspend_replica(replica, rng):
    replica.suspend()
    time.sleep(LEASE_SECONDS + rng.uniform(0.5, 6))
    replica.resume()
    return "frozen past its lease"

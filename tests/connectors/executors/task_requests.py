import time
from itertools import count

from burnwarden.domain.repairs.tasks import TaskRequest

NODE = "gpu-0000"
INCIDENT = 7
GPU_UUID = "GPU-0a1b2c3d-0000-1111-2222-333344445555"
_IDS = count(1)


def build_request(task="reboot", **overrides):
    now = time.time()
    fields = {"id": str(next(_IDS)), "task": task, "node": NODE, "incident": INCIDENT, "gpu_count": 8}
    fields |= {"requested_at": now, "deadline": now + 600, "boot_id": "boot-1"}
    return TaskRequest(**fields | overrides)

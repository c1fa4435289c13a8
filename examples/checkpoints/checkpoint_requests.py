"""The job's side of a checkpoint-aware drain. It needs only the standard library: copy it into your project.

Environment variables:
    CHECKPOINT_REQUEST_FILE  a file whose content changes with each request, and is otherwise empty
    CHECKPOINT_JOB_ID        `namespace/name` on Kubernetes, or the job ID on Slurm
    BURNWARDEN_URL           the service's address
    BURNWARDEN_TOKEN         a token with the role `jobs`
"""

import json
import logging
import os
import urllib.request
from http.client import HTTPException
from pathlib import Path

log = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 10


class CheckpointRequests:
    def __init__(self) -> None:
        self._request_file = Path(os.environ["CHECKPOINT_REQUEST_FILE"])
        self._last_request = ""
        self._confirmation = urllib.request.Request(
            f"{os.environ['BURNWARDEN_URL'].rstrip('/')}/api/v1/jobs/checkpoints",
            json.dumps({"job": os.environ["CHECKPOINT_JOB_ID"]}).encode(),
            {
                "Authorization": f"Bearer {os.environ['BURNWARDEN_TOKEN'].strip()}",
                "Content-Type": "application/json",
            },
        )

    def poll_request(self) -> bool:
        """Return True once for each new request."""
        try:
            request = self._request_file.read_text().strip()
        except FileNotFoundError:
            return False
        if request in ("", self._last_request):
            return False
        self._last_request = request
        return True

    def confirm_checkpoint(self) -> None:
        """Call this when every rank's checkpoint is durable. A failure is logged, and training continues."""
        try:
            urllib.request.urlopen(self._confirmation, timeout=_TIMEOUT_SECONDS).close()
        except (OSError, HTTPException) as error:
            log.warning("cannot confirm the checkpoint: %s", error)

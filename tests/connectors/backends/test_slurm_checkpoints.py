"""The checkpoint settings in a job's comment, read through the commands and through slurmrestd."""

import pytest

from burnwarden.config.backends import SlurmSettings
from burnwarden.connectors.errors import ConflictError, PermanentError
from burnwarden.connectors.slurm.backend import SlurmBackend

OPT_IN = "burnwarden/evict-after-checkpoint=true"


async def test_only_a_comment_opts_in_and_writes_are_rechecked(slurm):
    slurm.start_daemons("gpu-0000")
    comment = f"a\nb, {OPT_IN},burnwarden/checkpoint-signal=KILL"
    job_id = slurm.submit("-wgpu-0000", f"--comment={comment}")
    slurm.submit("-wgpu-0000", f"--job-name={OPT_IN}")
    slurm.submit("-wgpu-0000", "--comment=burnwarden/evict-after-checkpoint=false")
    backend = SlurmBackend(SlurmSettings(conf=slurm.conf))
    rest_backend = SlurmBackend(SlurmSettings(url=slurm.restd.url, token_file=slurm.restd.token_file))
    try:
        node = await backend.cordon(await backend.refresh("gpu-0000"), 1, "hot")
        (job,) = await backend.checkpoints.list_jobs(node)
        assert (job.id, job.node_names, job.signal) == (job_id, {"gpu-0000"}, "KILL")
        assert await rest_backend.checkpoints.list_jobs(node) == [job]
        assert await rest_backend.controller.read_comment(job_id) == comment

        with pytest.raises(PermanentError, match="use one of USR1"):
            await backend.checkpoints.send_signal(node, job)
        await backend.checkpoints.clear_request("999999")
        slurm.uncordon("gpu-0000")
        with pytest.raises(ConflictError):
            await backend.checkpoints.evict_job(node, job)
        assert slurm.list_jobs()[job_id] == "RUNNING"
    finally:
        await rest_backend.close()

"""A PyTorch loop that saves a checkpoint on request. Start it with `torchrun train.py CHECKPOINT_FILE`."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from checkpoint_requests import CheckpointRequests

STEP_COUNT = 10_000_000
CHECKPOINT_INTERVAL_STEPS = 100_000


def save_checkpoint(state: dict[str, object], checkpoint_file: Path) -> None:
    """Replace `checkpoint_file` atomically, so that an eviction never leaves a partial file."""
    temporary_file = checkpoint_file.with_suffix(".tmp")
    with temporary_file.open("wb") as stream:
        torch.save(state, stream)
        stream.flush()
        os.fsync(stream.fileno())
    temporary_file.replace(checkpoint_file)


def train_model(checkpoint_file: Path) -> None:
    dist.init_process_group("gloo")  # on GPUs: "cpu:gloo,cuda:nccl"
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
    optimizer = torch.optim.AdamW(model.parameters())
    completed_steps = 0
    if checkpoint_file.exists():
        state = torch.load(checkpoint_file)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        completed_steps = state["step"]

    requests, is_first_rank = CheckpointRequests(), dist.get_rank() == 0
    for step in range(completed_steps + 1, STEP_COUNT + 1):
        inputs = torch.randn(32, 16)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True)).backward()
        optimizer.step()

        # Ranks see the request at different times, so rank 0 chooses the step for all of them.
        is_requested = torch.tensor(int(is_first_rank and requests.poll_request()))
        dist.broadcast(is_requested, src=0)
        if is_requested or step % CHECKPOINT_INTERVAL_STEPS == 0:
            if is_first_rank:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
                save_checkpoint(state, checkpoint_file)
            dist.barrier()  # with a sharded checkpoint, every rank has now written its part
            if is_first_rank:
                requests.confirm_checkpoint()
    dist.destroy_process_group()


if __name__ == "__main__":
    train_model(Path(sys.argv[1]))

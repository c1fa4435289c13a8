"""Finds and runs the external programs that tests need."""

import os
import shutil
import subprocess
from pathlib import Path
from unittest import SkipTest

from tests.support.forkserver import can_fork, run_forked

ROOT = Path(__file__).resolve().parents[2]

_DEBIAN_NAMES = {"alertmanager": "prometheus-alertmanager"}


def find_program(program):
    """Return the program's path, or None. Debian installs servers outside an ordinary user's PATH."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda bin: -float(bin.parent.name))
    if shutil.which("postgres"):  # another release was put on the PATH, to be tested
        postgres = []
    tools = [ROOT / ".tools/current/usr/bin", ROOT / ".tools/k8s/bin"]
    directories = [*tools, *postgres, os.environ.get("PATH", os.defpath), "/usr/sbin"]
    path = os.pathsep.join(map(str, directories))
    return shutil.which(program, path=path) or shutil.which(_DEBIAN_NAMES.get(program, program), path=path)


def require_program(program):
    """Return the program's path. If it is missing, skip the test, or fail it when CI=true."""
    if program_path := find_program(program):
        return program_path
    message = f"{program} is not installed (`make servers` installs it where it can)"
    if os.environ.get("CI", "").lower() in {"true", "1"}:
        raise FileNotFoundError(message)
    raise SkipTest(message)


def run_program(program, *args, check=True, timeout=120, **options):
    """Run a program to completion and capture its output. With `check`, a failure raises with that output."""
    command = [require_program(str(program)), *map(str, args)]
    if can_fork(command, options):
        result = run_forked(command, timeout, **options)
    else:
        result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    if check and result.returncode:
        raise AssertionError(
            f"{' '.join(command)} exited {result.returncode}:\n{result.stdout}{result.stderr}"
        )
    return result

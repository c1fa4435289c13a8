"""Starts `python -m burnwarden` by forking a process that has imported it, which saves 2 s of CPU a start.

The child is a real process with its own session, environment and standard streams. Benchmarks do not enable
this, because they measure start-up and memory.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_RUN_MODULE = (sys.executable, "-m")
BURNWARDEN = (*_RUN_MODULE, "burnwarden")
# The interpreter or the dynamic loader reads these at start, so a forked process would ignore them.
_STARTUP_VARIABLES = ("PYTHON", "LD_", "LC_", "LANG", "TZ")

_context = multiprocessing.get_context("forkserver")
_is_enabled = False


def enable_forking():
    global _is_enabled
    _is_enabled = True
    _context.set_forkserver_preload(["tests.support.preload"], on_error="fail")


def build_launcher(module):
    """Return the command for a module of the tests that patches the product and then calls its `main`."""
    return (*_RUN_MODULE, module)


def can_fork(command, options):
    """`options` are the keyword arguments for `subprocess`."""
    return (
        _is_enabled
        and tuple(command[:2]) == _RUN_MODULE
        and command[2].partition(".")[0] in ("burnwarden", "tests")
        and options.keys() <= {"env", "cwd"}
        and _select_startup_variables(options.get("env", os.environ)) == _select_startup_variables(os.environ)
    )


def _select_startup_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_STARTUP_VARIABLES)}


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use. Output is appended to the files at the two paths."""

    def __init__(self, command, stdout_path, stderr_path, *, env=None, cwd=None):
        self.args = command
        receiver, sender = _context.Pipe(duplex=False)
        arguments = (command[2], command[3:], dict(env or os.environ), cwd or Path.cwd())
        self._process = _context.Process(
            target=_run_in_child, args=(*arguments, stdout_path, stderr_path, sender), daemon=True
        )
        with receiver:
            with sender:
                self._process.start()
            self.pid = receiver.recv()  # sent once the process group exists

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, signal_number):
        if self.returncode is None:
            os.kill(self.pid, signal_number)

    def kill(self):
        self._process.kill()


def run_forked(command, timeout, **options):
    """As `subprocess.run` with captured text output."""
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        process = ForkedProcess(command, stdout.name, stderr.name, **options)
        try:
            process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, process.returncode, stdout.read(), stderr.read())


def _run_in_child(module, args, env, cwd, stdout_path, stderr_path, sender):
    os.setsid()
    with sender:
        sender.send(os.getpid())
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None  # read TMPDIR again
    for descriptor, path in ((1, stdout_path), (2, stderr_path)):
        with Path(path).open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = [module, *args]
    runpy.run_module(module, run_name="__main__")

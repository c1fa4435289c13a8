"""Ports, directories and child processes that are unique to a test worker and removed after the run."""

import fcntl
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import httpx

from tests.support.forkserver import ForkedProcess, can_fork
from tests.support.waiting import wait_until

# Below the kernel's ephemeral port range, which could take a port while its server restarts.
_PORTS = range(20000, 32000)
_reserved_ports = set()
_rng = random.SystemRandom()  # seeded tests would all pick the same ports

running = []  # every Process that was started and not yet closed; a failed test shows their logs


@cache
def _open_port_lock_file():
    return os.open(Path(tempfile.gettempdir(), f"burnwarden-ports-{os.getuid()}"), os.O_RDWR | os.O_CREAT)


def free_port():
    """Return a loopback port that is reserved for this process until it exits."""
    while True:
        port = _rng.choice(_PORTS)
        if port in _reserved_ports:
            continue
        try:
            fcntl.lockf(_open_port_lock_file(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        _reserved_ports.add(port)
        return port


@cache
def _start_reaper():
    command = [sys.executable, "-IS", Path(__file__).with_name("reaper.py")]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, **quiet)


def _send_to_reaper(line):
    _start_reaper().stdin.write(f"{line}\n".encode())


def create_temporary_directory(name):
    """Create a directory that is removed when this process exits."""
    directory = Path(tempfile.mkdtemp(prefix=f"burnwarden-{name}-"))
    _send_to_reaper(f"+{directory}")
    return directory


def create_http_client(url, **options):
    """Return a client for a loopback server. It uses no proxy and loads no certificates."""
    return httpx.Client(**{"base_url": url, "timeout": 60, "trust_env": False, "verify": False} | options)


class Process:
    """A server that logs to a file and can be stopped, killed, suspended and restarted.

    `ready` is polled after each start; `options` go to `subprocess.Popen`.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, name, command=(), *, ready=None, directory=None, **options):
        self.name = name
        self.directory = Path(directory) if directory else create_temporary_directory(name)
        self.log_file = self.directory / f"{name}.log"
        self._command = command
        self._ready = ready
        self._options = options
        self._child = None

    def build_command(self):
        return self._command

    def is_ready(self):
        return self._ready() if self._ready else True

    @property
    def pid(self):
        return self._child.pid

    @property
    def alive(self):
        return self._child is not None and self._child.poll() is None

    def read_log(self, last=None):
        """Return the output of all starts, or only its `last` lines."""
        text = self.log_file.read_text(errors="replace")
        return "".join(text.splitlines(keepends=True)[-last:]) if last else text

    def start(self, *, wait=True):
        assert not self.alive, f"{self.name} is already running"
        self.kill()
        self._child = self._spawn_child([str(word) for word in self.build_command()])
        _send_to_reaper(f"+{self.pid}")
        if self not in running:
            running.append(self)
        return self.wait_ready() if wait else self

    def _spawn_child(self, command):
        options = {"cwd": self.directory} | self._options
        with self.log_file.open("ab") as log:
            if can_fork(command, options):
                return ForkedProcess(command, self.log_file, self.log_file, **options)
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": subprocess.STDOUT}
            return subprocess.Popen(command, start_new_session=True, **streams, **options)

    def wait_ready(self, timeout=120):
        def is_up():
            assert self.alive, f"{self.name} exited with {self._child.returncode}"
            return self.is_ready()

        try:
            wait_until(
                is_up, timeout, description=f"{self.name} to be ready", ignore=(OSError, httpx.TransportError)
            )
        except AssertionError as error:
            self.kill()
            raise AssertionError(f"{error}\n{self.read_log(60)}") from None
        return self

    def send_signal(self, signal_number):
        self._child.send_signal(signal_number)

    def suspend(self):
        self.send_signal(signal.SIGSTOP)

    def resume(self):
        self.send_signal(signal.SIGCONT)

    def stop(self, timeout=30):
        """Send `stop_signal`, kill the process after `timeout` seconds, and return its exit status."""
        if self.alive:
            self.send_signal(self.stop_signal)
            self.resume()
            try:
                self._child.wait(timeout)
            except subprocess.TimeoutExpired:
                print(f"{self.name} ignored {self.stop_signal.name} for {timeout} s", file=sys.stderr)
        return self.kill()

    def kill(self):
        """Send SIGKILL to the process group."""
        if self._child is None:
            return None
        if self.alive:
            os.killpg(self.pid, signal.SIGKILL)
        _send_to_reaper(f"-{self.pid}")
        return self._child.wait()

    def restart(self):
        """Restart on the same port and data, whether the process is running or not."""
        self.stop()
        return self.start()

    def close(self):
        self.kill()
        if self in running:
            running.remove(self)

    def __enter__(self):
        return self if self.alive else self.start()

    def __exit__(self, *_):
        self.close()


class HttpServer(Process):
    """A Process with its own port and an HTTP client for it."""

    ready_path = "/-/ready"

    def __init__(self, name, *, port=None, **options):
        super().__init__(name, **options)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self.http = create_http_client(self.url)

    def is_ready(self):
        return self.http.get(self.ready_path).is_success

    def request(self, method, path, **options):
        """Send a request, assert that it succeeded, and return the decoded body."""
        response = self.http.request(method, path, **options)
        assert response.is_success, (
            f"{self.name}: {method} {path} gave {response.status_code}: {response.text}"
        )
        return (
            response.json()
            if response.content and "json" in response.headers.get("content-type", "")
            else response.text
        )

    def close(self):
        super().close()
        self.http.close()

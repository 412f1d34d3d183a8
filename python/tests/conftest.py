"""Real servers, from the binary in $STREAMGRID."""

import faulthandler
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import pytest

import streamgrid

CREATE = "CREATE TABLE t (site TEXT, host TEXT, n BIGINT, PRIMARY KEY (site, host))"
DEADLINE = 60
_SERVERS = count(1)


def eventually(check: Callable[[], object]) -> None:
    end = time.monotonic() + DEADLINE
    while not check():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.005)


class Server:
    def __init__(self, home: Path, *args: str, host: str | None = None) -> None:
        self.home = home
        self.command = [os.environ["STREAMGRID"], *args, "--data", str(home)]
        # On Linux, an address of its own keeps its port free while it is down.
        own = f"127.{os.getpid() % 250 + 1}.{next(_SERVERS)}.2"
        self.address = f"{host or (own if os.uname().sysname == 'Linux' else '127.0.0.1')}:0"
        self.start()

    def start(self) -> None:
        command = [*self.command, "--listen", self.address]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        with self.process.stdout as stdout:
            self.address = stdout.readline().split()[2]

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.process.send_signal(how)
        self.process.wait()


@pytest.fixture(autouse=True)
def watchdog() -> Iterator[None]:
    """Interrupts a test that hangs, so that its servers are still stopped."""

    def expire(*_: object) -> None:
        faulthandler.dump_traceback(2)
        raise TimeoutError("the test hangs")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, 2 * DEADLINE, 5)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture
def serve(tmp_path: Path) -> Iterator[Callable[..., Server]]:
    servers: list[Server] = []

    def start(*args: str, host: str | None = None) -> Server:
        servers.append(Server(tmp_path / str(len(servers)), *args, host=host))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def server(serve: Callable[..., Server]) -> Server:
    return serve("up")


@pytest.fixture
def grid(server: Server) -> Iterator[streamgrid.Client]:
    with streamgrid.connect(server.address) as client:
        client.execute(CREATE)
        yield client

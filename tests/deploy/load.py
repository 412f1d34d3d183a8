"""Agents that publish numbered rows, and consumers whose rows are compared with those."""

import json
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from containers import BINARY

TABLE = (
    "CREATE TABLE probe (site TEXT, host TEXT, n BIGINT, value BIGINT, PRIMARY KEY (site, host))"
)


class Client:
    """A run of the command, with its stderr in a file."""

    def __init__(self, arguments: list[str], env: dict[str, str], log: Path, **pipes):
        self.log = log
        with log.open("w") as stderr:
            command = [BINARY, *arguments]
            self.process = subprocess.Popen(command, env=env, stderr=stderr, text=True, **pipes)
        self.thread = threading.Thread(target=self.work, daemon=True)
        self.thread.start()

    def work(self) -> None:
        raise NotImplementedError

    def said(self) -> str:
        return self.log.read_text()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Agent(Client):
    """Publishes up to 200 rows a second until it is told to finish, for at most 20 minutes."""

    def __init__(self, site: str, host: str, env: dict[str, str], logs: Path):
        self.site, self.host, self.sent, self.finishing = site, host, 0, threading.Event()
        view = f"site = '{site}' AND host = '{host}'"
        arguments = ["publish", "probe", "--format=jsonl", "--name", host, "--view", view]
        super().__init__(arguments, env, logs / f"agent-{host}", stdin=subprocess.PIPE)

    def row(self, n: int) -> dict:
        return {"site": self.site, "host": self.host, "n": n, "value": n * 7919 % 100}

    def work(self) -> None:
        with self.process.stdin as rows:
            while self.sent < 240_000 and not self.finishing.wait(0.1):
                rows.writelines(json.dumps(self.row(self.sent + n)) + "\n" for n in range(20))
                rows.flush()
                self.sent += 20

    def finish(self) -> None:
        self.finishing.set()
        assert self.process.wait(90) == 0, self.said()

    def kill(self) -> None:
        self.finishing.set()
        self.thread.join(1)
        super().kill()


class Consumer(Client):
    """Subscribes with `condition`, which together with its token must amount to `wants`."""

    def __init__(self, name: str, condition: str, wants: Callable, env: dict[str, str], logs: Path):
        self.name, self.wants, self.rows = name, wants, {}
        arguments = ["subscribe", f"SELECT site, host, n, value FROM probe WHERE {condition}"]
        super().__init__(arguments, env, logs / f"consumer-{name}", stdout=subprocess.PIPE)

    def work(self) -> None:
        for row in map(json.loads, self.process.stdout):
            self.rows.setdefault(row["host"], []).append(row)

    def of(self, agent: Agent) -> list[dict]:
        return self.rows.get(agent.host, [])

    def due(self, agent: Agent) -> list[dict]:
        return [row for row in map(agent.row, range(agent.sent)) if self.wants(row)]

    def has(self, agent: Agent, count: int) -> bool:
        assert self.process.poll() is None, self.said()
        return len(self.of(agent)) >= count

    def check(self, agent: Agent) -> None:
        """Every row that is due, once, in the agent's order, and no other."""
        got, due = self.of(agent), self.due(agent)
        for place, (row, wanted) in enumerate(zip(got, due, strict=False)):
            assert row == wanted, f"row {place} of {self.name} is {row}, not {wanted}"
        assert len(got) == len(due), f"{self.name} has {len(got)} of {agent.host}, not {len(due)}"

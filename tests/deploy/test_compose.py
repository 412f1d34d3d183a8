"""deploy/compose in real containers."""

import json
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from containers import (
    BINARY,
    DEPLOY,
    ROOT,
    attempt,
    commands,
    environment,
    run,
    succeeds,
    unique,
    wait,
)
from load import TABLE, Agent, Consumer

ETCD = ["etcd-1", "etcd-2", "etcd-3"]
REGISTRIES = ["registry-1", "registry-2", "registry-3"]
NODES = ["node-a1", "node-a2", "node-b1", "node-b2"]
SITE_B = ["etcd-3", "registry-3", "node-b1", "node-b2"]
COMPOSE = ["docker", "compose"] if succeeds("docker", "compose", "version") else ["docker-compose"]


class Grid:
    def __init__(self, image: str, etcd_image: str, directory: Path):
        self.project, self.secrets = unique("compose"), directory / "secrets"
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in NODES]
            self.ports = {n: s.getsockname()[1] for n, s in zip(NODES, sockets, strict=True)}
        self.env = environment(
            COMPOSE_PROJECT_NAME=self.project,
            IMAGE=image,
            ETCD_IMAGE=etcd_image,
            SECRETS=str(self.secrets),
            **{f"PORT_{node[-2:].upper()}": str(port) for node, port in self.ports.items()},
        )

    def compose(self, *arguments: str) -> str:
        return run(*COMPOSE, *arguments, env=self.env, cwd=DEPLOY / "compose")

    def follow(self, section: str, block: int) -> None:
        """Runs a block of the operations guide, with its files in the test's directory."""
        script = commands(ROOT / "docs/operations.md", section)[block]
        script = script.replace("docker compose", " ".join(COMPOSE))
        script = 'streamgrid() { "$BINARY" "$@"; }\n' + script
        env = self.env | self.client("node-a1")
        env |= {"BINARY": str(BINARY), "BACKUP": str(self.secrets.parent)}
        run("bash", "-euo", "pipefail", "-c", script, env=env, cwd=DEPLOY / "compose")

    def up(self) -> None:
        run(DEPLOY / "compose/up.sh", env=self.env)
        found = json.loads(run("docker", "inspect", *self.compose("ps", "-q").split()))
        self.specs = {it["Config"]["Labels"]["com.docker.compose.service"]: it for it in found}
        self.ids = {service: it["Id"] for service, it in self.specs.items()}

    def client(self, node: str, token: str | None = None) -> dict[str, str]:
        return environment(
            STREAMGRID_SERVER=f"127.0.0.1:{self.ports[node]}",
            STREAMGRID_TLS_CA=str(self.secrets / "ca.pem"),
            STREAMGRID_TOKEN=token or (self.secrets / "admin.token").read_text().strip(),
        )

    def admin(self, *arguments: str) -> str:
        return run(BINARY, *arguments, env=self.client("node-a1"))

    def inspect(self, service: str, field: str) -> str:
        return run("docker", "inspect", "-f", "{{" + field + "}}", self.ids[service])

    def wait_for(self, *services: str) -> None:
        """Runs their health checks, sooner than Docker would."""
        for service in services:
            check = self.specs[service]["Config"]["Healthcheck"]["Test"][1:]
            command = ["docker", "exec", self.ids[service], *check]
            wait(f"{service} is healthy", lambda command=command: succeeds(*command))

    def leader(self) -> str | None:
        """A standby refuses admin calls."""
        ask = ["streamgrid", "--server=127.0.0.1:7655", "--token-file=/secrets/admin.token"]
        for name in REGISTRIES:
            if succeeds("docker", "exec", self.ids[name], *ask, "token", "list"):
                return name
        return None


@pytest.fixture(scope="module")
def grid(image: str, etcd_image: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Grid]:
    directory = tmp_path_factory.mktemp("compose")
    grid = Grid(image, etcd_image, directory)
    try:
        grid.up()
        yield grid
    finally:
        try:
            (directory / "log").write_text(grid.compose("logs", "--no-color", "--timestamps"))
            print(f"The servers' logs are in {directory / 'log'}")
        finally:
            grid.compose("down", "--volumes", "--timeout=1")


def test_it_is_closed_to_strangers(grid: Grid):
    for service, spec in grid.specs.items():
        assert spec["HostConfig"]["ReadonlyRootfs"] and spec["HostConfig"]["Memory"], service
        status = run("docker", "exec", spec["Id"], "cat", "/proc/1/status")
        assert re.search(r"^Uid:\t1000[12]\t", status, re.M), service
        assert re.search(r"^CapBnd:\t0+$", status, re.M), service

    def curl(service: str, *arguments: str):
        command = ["curl", "-sS", "--max-time", "20", "-o/dev/null", "-w%{http_code}", *arguments]
        return attempt("docker", "exec", grid.ids[service], *command).stdout

    for server in ["node-b1:7654", "registry-3:7655"]:
        assert curl("node-a1", "--cacert", "/secrets/ca.pem", f"https://{server}/metrics") == "401"
        assert curl("node-a1", f"http://{server}/healthz") != "200"

    # etcd takes a registry's certificate for it, but none of the grid's.
    def etcd(stem: str | None) -> str:
        shown = ["--cert", f"/secrets/{stem}.pem", "--key", f"/secrets/{stem}.key"] if stem else []
        trust = ["--cacert", "/secrets/etcd-ca.pem"]
        return curl("registry-1", *trust, *shown, "https://etcd-1:2379/version")

    assert [etcd("etcd-client"), etcd("server"), etcd(None)] == ["200", "000", "000"]


def test_rows_stay_exact_through_faults(grid: Grid, tmp_path: Path, request: pytest.FixtureRequest):
    grid.admin("sql", TABLE)
    for site in "ab":
        view = f"SELECT * FROM probe WHERE site = '{site}'"
        grid.admin("republisher", "add", f"site-{site}", view, "--on", f"node-{site}2")
    grid.admin("republisher", "add", "all", "SELECT * FROM probe", "--on", "node-a2")

    def token(name: str, *rights: str) -> str:
        return grid.admin("token", "create", name, *rights)

    reader = token("reader", "--read", "probe")
    b_only = token("b-only", "--read", "probe:site = 'b'")
    writers = {site: token(f"agents-{site}", "--write", f"probe:site = '{site}'") for site in "ab"}
    consumers, agents = [], []
    for name, node, secret, condition, wants in [
        ("at-a", "node-a1", reader, "TRUE", lambda row: True),
        ("at-b", "node-b1", reader, "TRUE", lambda row: True),
        ("high", "node-b2", reader, "value >= 70", lambda row: row["value"] >= 70),
        ("b-only", "node-a2", b_only, "TRUE", lambda row: row["site"] == "b"),
    ]:
        consumers.append(Consumer(name, condition, wants, grid.client(node, secret), tmp_path))
        request.addfinalizer(consumers[-1].kill)
    wait("all have subscribed", lambda: all("subscribed" in it.said() for it in consumers))
    for node in NODES:
        site, host = node[-2], node[-2:]
        agents.append(Agent(site, host, grid.client(node, writers[site]), tmp_path))
        request.addfinalizer(agents[-1].kill)
    at_a, at_b = consumers[:2]
    everything = [(consumer, agent) for consumer in consumers for agent in agents]

    def flow(what: str, pairs: list[tuple[Consumer, Agent]] = everything) -> None:
        """Waits for rows that have yet to be published."""
        goals = [(c, a, len(due) + 1) for c, a in pairs if (due := c.due(a))]
        assert goals
        wait(f"new rows arrive {what}", lambda: all(c.has(a, n) for c, a, n in goals))

    def change(name: str) -> None:
        command = [BINARY, "sql", f"CREATE TABLE IF NOT EXISTS {name} (k TEXT, PRIMARY KEY (k))"]
        wait(f"the catalog takes {name}", lambda: succeeds(*command, env=grid.client("node-a1")))

    wait("all agents have begun", lambda: all(at_a.has(agent, 100) for agent in agents))
    flow("at the start")

    # Each site keeps its own rows and is told of the other's. Only A can change the catalog.
    wan = f"{grid.project}_wan"
    for service in SITE_B:
        run("docker", "network", "disconnect", wan, grid.ids[service])
    remote = [(at_a, agent) for agent in agents[2:]] + [(at_b, agent) for agent in agents[:2]]
    before = [agent.sent for _, agent in remote]
    wait("both sites are told", lambda: all(f"{a.host} are delayed" in c.said() for c, a in remote))
    local = [(at_a, agent) for agent in agents[:2]] + [(at_b, agent) for agent in agents[2:]]
    flow("within each site", local)
    change("while_cut")
    for (consumer, agent), sent in zip(remote, before, strict=True):
        assert len(consumer.of(agent)) <= sent + 20 < agent.sent, "the cut let rows through"

    for service in reversed(SITE_B):
        run("docker", "network", "connect", "--alias", service, wan, grid.ids[service])
    flow("after the cut")
    grid.wait_for(*SITE_B)

    # node-a2 has an agent, a consumer and two republishers. The others go round it.
    run("docker", "kill", grid.ids["node-a2"])
    flow("without node-a2", [(c, a) for c in consumers[:3] for a in agents if a.host != "a2"])
    run("docker", "start", grid.ids["node-a2"])
    flow("after the kill")

    leader = grid.leader()
    assert leader
    run("docker", "kill", grid.ids[leader])
    change("without_the_leader")
    run("docker", "start", grid.ids[leader])
    grid.wait_for(leader)

    for service in ETCD + REGISTRIES + NODES:
        run("docker", "stop", grid.ids[service])
        if service not in ETCD:
            assert grid.inspect(service, ".State.ExitCode") == "0", f"{service} did not drain"
        run("docker", "start", grid.ids[service])
        grid.wait_for(service)
    flow("after the restarts")
    change("at_the_end")

    for agent in agents:
        agent.finish()
    goals = [(consumer, agent, len(consumer.due(agent))) for consumer, agent in everything]
    wait("the last rows arrive", lambda: all(c.has(a, n) for c, a, n in goals))
    for consumer, agent in everything:
        consumer.check(agent)
    for consumer in consumers:
        notices = re.findall(r"^notice: .*", consumer.said(), re.M)
        assert [it for it in notices if " delayed" not in it] == [], consumer.name
    stored = grid.admin("query", "SELECT host, count(*) AS n FROM probe GROUP BY host")
    counts = {row["host"]: row["n"] for row in map(json.loads, stored.splitlines())}
    assert counts == {agent.host: agent.sent for agent in agents}
    print(f"{sum(counts.values())} rows were published, and {sum(n for *_, n in goals)} compared")

    def health() -> set[str]:
        return {grid.inspect(service, ".State.Health.Status") for service in grid.ids}

    wait("Docker finds all healthy", lambda: health() == {"healthy"})
    assert {grid.inspect(service, ".RestartCount") for service in grid.ids} == {"0"}


def test_certificates_and_tokens_are_replaced(grid: Grid):
    for service in grid.ids:
        run(DEPLOY / "trial-secrets.sh", grid.secrets, service.partition("-")[0], service)
    for node, port in grid.ports.items():
        new = (grid.secrets / node / "server.pem").read_text()
        address = ("127.0.0.1", port)
        wait(f"{node} shows it", lambda a=address, new=new: ssl.get_server_certificate(a) == new)

    token = grid.admin("token", "create", "node-b1-next", "--node")
    (grid.secrets / "node-b1/node.token").write_text(token)
    run("docker", "restart", grid.ids["node-b1"])
    grid.wait_for("node-b1")
    grid.admin("token", "revoke", "node-b1")
    run(BINARY, "sql", "CREATE TABLE rotated (k TEXT, PRIMARY KEY (k))", env=grid.client("node-b1"))
    run(BINARY, "publish", "rotated", input="k\nnew\n", env=grid.client("node-b1"))
    read = run(BINARY, "query", "SELECT k FROM rotated", env=grid.client("node-a1"))
    assert json.loads(read) == {"k": "new"}


def test_a_backup_brings_back_a_lost_grid(grid: Grid):
    grid.admin("sql", "CREATE TABLE kept (k TEXT, n BIGINT, PRIMARY KEY (k))")
    reader = grid.admin("token", "create", "kept-reader", "--read", "kept")
    for node in NODES:
        rows = "k,n\n" + "".join(f"{node},{n}\n" for n in range(100))
        run(BINARY, "publish", "kept", input=rows, env=grid.client(node))
    grid.follow("Backup", 0)
    grid.compose("down", "--volumes", "--timeout=1")
    grid.follow("Backup", 1)
    grid.up()

    query = [BINARY, "query", "SELECT k, n FROM kept ORDER BY k, n"]
    answer = attempt(*query, env=grid.client("node-b2", reader))
    rows = list(map(json.loads, answer.stdout.splitlines()))
    assert rows == [{"k": node, "n": n} for node in NODES for n in range(100)], answer.stderr
    # The nodes ran on after their copies were made, and nobody knows what they took in then.
    assert answer.returncode == 3 and answer.stderr.count("from its row 101 on are gone") == 4

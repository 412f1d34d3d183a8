"""Prints the figures of docs/operations.md for the binary in STREAMGRID. Needs Linux, and `ss`."""

import http.client
import os
import random
import re
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path

from containers import BINARY, DEPLOY, environment, run

BULK, LONE, PRODUCERS = 2_000_000, 2_000, 5_000
COLUMNS = "site TEXT, host TEXT, load DOUBLE, idle DOUBLE, free BIGINT, PRIMARY KEY (site, host)"
HEADER = "site,host,load,idle,free\n"


class Server:
    def __init__(self, cleanup: ExitStack, role: str, name: str, *options: str):
        run(DEPLOY / "trial-secrets.sh", "keys", role, name)
        tls = [f"--tls-cert=keys/{name}/server.pem", f"--tls-key=keys/{name}/server.key"]
        common = ["--auth", "--tls-ca=keys/ca.pem", "--listen=127.0.0.1:0", f"--data={name}"]
        command, env = [BINARY, role, *tls, *common, *options], environment(RUST_LOG="error")
        process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        cleanup.enter_context(process)
        cleanup.callback(process.terminate)
        self.name, self.pid, self.address = name, process.pid, process.stdout.readline().split()[-1]
        trust = ["--tls-ca=keys/ca.pem", "--token-file=keys/admin.token"]
        self.client = [BINARY, f"--server={self.address}", *trust]

    def kib(self) -> int:
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])

    def microseconds(self) -> float:
        ticks = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) * 1e6 / os.sysconf("SC_CLK_TCK")

    def disk(self) -> int:
        return sum(file.stat().st_size for file in Path(self.name).rglob("*") if file.is_file())

    def received(self, source: "Server") -> int:
        sockets = run("ss", "-tinpOH", "dst", source.address).splitlines()
        own = "".join(line for line in sockets if f"pid={self.pid}," in line)
        return sum(map(int, re.findall(r"bytes_received:(\d+)", own)))


def row(host: int) -> str:
    load, idle, free = random.random(), random.random(), random.randrange(10**9)
    return f"berlin,host-{host:04},{load:.3f},{idle:.3f},{free}\n"


def measure(cleanup: ExitStack) -> None:
    registry = Server(cleanup, "registry", "registry", "--admin-token-file=keys/admin.token")
    Path("node.token").write_text(run(*registry.client, "token", "create", "nodes", "--node"))
    join = [f"--registry={registry.address}", "--token-file=node.token"]
    source, relay = (Server(cleanup, "node", n, f"--name={n}", *join) for n in ["source", "relay"])
    servers = [registry, source, relay]
    print("idle, MiB:", {it.name: it.kib() // 1024 for it in servers})
    for table in ["bulk", "lone", "many"]:
        run(*source.client, "sql", f"CREATE TABLE {table} ({COLUMNS})")
        run(*source.client, "republisher", "add", table, f"SELECT * FROM {table}", "--on=relay")

    def totals() -> dict[str, float]:
        time.sleep(2)
        disks = {f"{it.name}'s disk": it.disk() for it in (source, relay)}
        times = {f"{it.name}'s µs": it.microseconds() for it in (source, relay)}
        return disks | times | {"link": relay.received(source)}

    def report(what: str, before: dict[str, float], rows: int) -> None:
        each = {key: round((now - before[key]) / rows, 2) for key, now in totals().items()}
        print(f"{what}, for each row:", each, "and then MiB:", source.kib() // 1024)

    Path("rows.csv").write_text(HEADER + "".join(row(n % 100) for n in range(BULK)))
    before = totals()
    run(*source.client, "publish", "bulk", "rows.csv")
    report("in bulk", before, BULK)

    command = [*source.client, "publish", "lone"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, bufsize=1) as agent:
        agent.stdin.write(HEADER + row(1) * 30)
        before = totals()
        for _ in range(LONE):
            agent.stdin.write(row(1))
            time.sleep(0.01)
        report("one at a time", before, LONE)

    trust = ssl.create_default_context(cafile="keys/ca.pem")
    link = http.client.HTTPSConnection(source.address, context=trust)
    token = {"Authorization": "Bearer " + Path("keys/admin.token").read_text().strip()}
    memory, catalog = {it: it.kib() for it in servers}, registry.disk()
    for n in range(PRODUCERS):
        link.request("POST", f"/write?host=h{n}", f"many,site=x,host=h{n} load=1", token)
        answer = link.getresponse()
        assert (answer.read(), answer.status) == (b"", 204)
    time.sleep(2)
    each = {it.name: round((it.kib() - kib) / PRODUCERS, 1) for it, kib in memory.items()}
    print("for each producer, KiB:", each, "catalog:", (registry.disk() - catalog) // PRODUCERS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chdir(directory), ExitStack() as stack:
        measure(stack)

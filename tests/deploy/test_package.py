"""The Debian package and its units, in a container that runs systemd."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from containers import (
    BASE_IMAGE,
    BINARY,
    DEPLOY,
    attempt,
    commands,
    environment,
    run,
    succeeds,
    unique,
    wait,
)

UNITS = "streamgrid-registry streamgrid-node"

# systemd may write the container's own control groups. Debian's images forbid services to start.
BOOT = """
if ! command -v systemctl || ! command -v openssl; then
    apt-get update && apt-get install -y systemd openssl
fi
rm -f /usr/sbin/policy-rc.d
for place in $(awk '$3 ~ /^cgroup/ { print $2 }' /proc/mounts); do
    mount -o remount,bind,rw $place
done
exec /lib/systemd/systemd --unit=basic.target
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One binary in two revisions: 1.deb and 2.deb."""
    directory = tmp_path_factory.mktemp("packages")
    for revision in "12":
        env = environment(REVISION=revision, DPKG_DEB_COMPRESSOR_LEVEL="0")
        built = run(DEPLOY / "debian/build.sh", BINARY, directory, env=env)
        shutil.move(built, directory / f"{revision}.deb")
    return directory


@pytest.fixture
def machine(packages: Path) -> Iterator[str]:
    name = unique("package")
    options = ["--cap-add=SYS_ADMIN", "--security-opt=apparmor=unconfined", "--cgroupns=private"]
    options += ["--tmpfs=/run", "--env=container=docker", f"--volume={packages}:/packages:ro"]
    try:
        run("docker", "run", "-d", "--name", name, *options, BASE_IMAGE, "sh", "-c", BOOT)
        booted = ["docker", "exec", name, "systemctl", "is-active", "basic.target"]
        wait("systemd has started", lambda: succeeds(*booted), 300)
        yield name
    finally:
        print(attempt("docker", "exec", name, "journalctl", "--lines=30").stdout)
        run("docker", "rm", "--force", name)


def test_install_upgrade_remove_and_purge(machine: str):
    def sh(script: str, how: Callable = run):
        return how("docker", "exec", machine, "bash", "-euo", "pipefail", "-c", script)

    def pids() -> set[str]:
        return set(sh(f"systemctl show -P MainPID {UNITS}").split())

    sh("dpkg -i /packages/1.deb")
    assert pids() == {"0"}
    sh("runuser -u streamgrid-node -- streamgrid check up --data /var/lib/streamgrid-node")
    sh("runuser -u nobody -- streamgrid demo --seconds 1")
    units = " ".join(f"{unit}.service" for unit in UNITS.split())
    assert sh(f"systemd-analyze verify --man=no {units} 2>&1") == ""
    for unit in UNITS.split():
        print(sh(f"systemd-analyze security --threshold=15 {unit}").splitlines()[-1])

    sh(commands(DEPLOY / "README.md", "Debian package")[1])
    admin = "streamgrid --tls-ca ~/trial/ca.pem --token-file ~/trial/admin.token"
    wait("the node serves", lambda: sh(f"{admin} sql 'SHOW TABLES'", succeeds))
    sh(f"{admin} sql 'CREATE TABLE t (k TEXT, n BIGINT, PRIMARY KEY (k))'")
    sh(f"printf 'k,n\\na,1\\na,2\\n' | {admin} publish t")
    assert not sh("streamgrid --tls-ca ~/trial/ca.pem sql 'SHOW TABLES'", succeeds)
    read = "runuser -u streamgrid-{} -- cat /etc/streamgrid/registry/admin.token"
    assert sh(read.format("registry"), succeeds) and not sh(read.format("node"), succeeds)

    def check_rows() -> None:
        """A gap notice would give the status 3."""
        query = f"{admin} query 'SELECT n FROM t'"
        wait("the answer is complete", lambda: sh(query, succeeds))
        assert [json.loads(row)["n"] for row in sh(query).splitlines()] == [1, 2]

    before = pids()
    sh("systemctl kill --signal=KILL streamgrid-node")
    wait("systemd starts the node again", lambda: pids() - before - {"0"})
    check_rows()

    before = pids()
    sh("echo 'query-memory = \"64MiB\"' >> /etc/streamgrid/node.toml; dpkg -i /packages/2.deb")
    assert not pids() & (before | {"0"})
    sh("grep 64MiB /etc/streamgrid/node.toml")
    check_rows()

    # The catalog is lost, and comes back from an export.
    catalog = "runuser -u streamgrid-registry -- streamgrid catalog"
    data = "/var/lib/streamgrid-registry"
    sh(f"systemctl stop {UNITS}; {catalog} export - --data {data} > ~/copy; rm {data}/*")
    sh(f"{catalog} import - --data {data} < ~/copy; systemctl start {UNITS}")
    check_rows()

    sh("dpkg --remove streamgrid")
    assert pids() == {"0"}
    sh("test ! -e /usr/bin/streamgrid -a -f /etc/streamgrid/node.toml")
    sh("dpkg --purge streamgrid")
    left = sh("find /etc /lib/ /usr -xdev -name '*streamgrid*' -o -path '/etc/streamgrid/*.toml'")
    assert left.split() == ["/etc/streamgrid"]
    sh("test -f /var/lib/streamgrid-registry/catalog.redb -a -f /etc/streamgrid/node/server.key")

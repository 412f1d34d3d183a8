"""Tokens and TLS."""

import math
import subprocess
import traceback
from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import CREATE, Server

import streamgrid

ROW = {"site": "a", "host": "h", "n": 1}


def certify(directory: Path, name: str, *more: str) -> Path:
    """Writes NAME.key and NAME.pem, which is an authority's unless `more` names its issuer."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    files = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
    words = f"{command} {files}".split()
    subprocess.run([*words, *more], cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.pem"


class Guarded:
    """A server with TLS and `--auth`, and the table `t`."""

    def __init__(self, serve: Callable[..., Server], directory: Path) -> None:
        self.ca = certify(directory, "ca")
        own = certify(
            directory,
            "node",
            *("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
        )
        files = ("--tls-cert", own, "--tls-key", own.with_suffix(".key"), "--tls-ca", self.ca)
        self.server = serve("up", "--auth", *map(str, files), host="127.0.0.1")
        self.address, self.admin = self.server.address, self.server.home / "admin.token"
        self.run("sql", CREATE)

    def run(self, *args: str) -> str:
        """What the command prints for an admin."""
        access = ("--server", self.address, "--tls-ca", self.ca, "--token-file", self.admin)
        command = [self.server.command[0], *args, *map(str, access)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def connect(self, token: str | None) -> streamgrid.Client:
        """With no end to its patience, a client that tries again never returns."""
        return streamgrid.connect(self.address, token=token, tls_ca=self.ca, retry_for=math.inf)


@pytest.fixture
def guarded(serve: Callable[..., Server], tmp_path: Path) -> Guarded:
    return Guarded(serve, tmp_path)


def calls(grid: streamgrid.Client) -> list[Callable[[], object]]:
    return [
        lambda: grid.execute("DROP TABLE t"),
        lambda: grid.publish("t", [ROW]),
        lambda: grid.subscribe("SELECT n FROM t"),
        lambda: grid.query("SELECT n FROM t"),
    ]


def test_every_call_carries_the_token(guarded: Guarded) -> None:
    with guarded.connect(guarded.admin.read_text()) as grid:
        subscription = grid.subscribe("SELECT n FROM t")
        assert grid.publish("t", [ROW]) == 1
        assert next(subscription)["n"] == grid.query("SELECT n FROM t")[0]["n"] == 1
        assert grid.execute("DROP TABLE t").summary == "dropped table t"


@pytest.mark.parametrize("token", [None, "sg_unknown"])
def test_a_bad_token_is_neither_retried_nor_shown(guarded: Guarded, token: str | None) -> None:
    with guarded.connect(token) as grid:
        for call in calls(grid):
            with pytest.raises(streamgrid.Unauthenticated) as caught:
                call()
            assert "sg_unknown" not in "".join(traceback.format_exception(caught.value))
        assert "sg_unknown" not in repr([grid, vars(grid), vars(grid._link)])


def test_a_token_allows_only_its_grants(guarded: Guarded) -> None:
    with guarded.connect(guarded.admin.read_text()) as grid:
        grid.publish("t", [ROW, {**ROW, "site": "b"}])
    with guarded.connect(guarded.run("token", "create", "a", "--read", "t:site = 'a'")) as grid:
        assert [row["site"] for row in grid.query("SELECT site FROM t")] == ["a"]
        for call in calls(grid)[:2]:
            with pytest.raises(streamgrid.PermissionDenied):
                call()


def test_revoking_a_token_ends_its_streams(guarded: Guarded) -> None:
    with guarded.connect(
        guarded.run("token", "create", "a", "--read", "t", "--write", "t")
    ) as grid:
        subscription, publisher = grid.subscribe("SELECT n FROM t"), grid.publisher("t")
        guarded.run("token", "revoke", "a")
        with pytest.raises(streamgrid.Unauthenticated):
            next(subscription)
        with pytest.raises(streamgrid.Unauthenticated), publisher:
            while True:
                publisher.publish(ROW)
                publisher.flush()


def test_the_environment_is_that_of_the_command(
    guarded: Guarded, monkeypatch: pytest.MonkeyPatch
) -> None:
    guarded.ca.write_bytes(b"\xef\xbb\xbf" + guarded.ca.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("STREAMGRID_SERVER", guarded.address)
    monkeypatch.setenv("STREAMGRID_TLS_CA", str(guarded.ca))
    monkeypatch.setenv("STREAMGRID_TOKEN", guarded.admin.read_text())
    with streamgrid.connect() as grid:
        assert len(grid.execute("SHOW TABLES")) == 1
    monkeypatch.setenv("STREAMGRID_TOKEN", "sg_overridden")
    monkeypatch.setenv("STREAMGRID_TOKEN_FILE", str(guarded.admin))
    with streamgrid.connect() as grid:
        assert len(grid.execute("SHOW TABLES")) == 1


def test_https_trusts_what_the_system_does(
    guarded: Guarded, monkeypatch: pytest.MonkeyPatch
) -> None:
    address, token = f"https://{guarded.address}/", guarded.admin.read_text()
    with pytest.raises(streamgrid.Unavailable, match="(?i)certificate"):
        streamgrid.connect(address, token=token)
    monkeypatch.setenv("SSL_CERT_FILE", str(guarded.ca))
    with streamgrid.connect(address, token=token) as grid:
        assert len(grid.execute("SHOW TABLES")) == 1


def test_a_node_that_is_not_trusted_is_not_used(guarded: Guarded, tmp_path: Path) -> None:
    with pytest.raises(streamgrid.Unavailable, match="(?i)certificate"):
        streamgrid.connect(guarded.address, tls_ca=certify(tmp_path, "other"))
    with pytest.raises(streamgrid.Unavailable):
        streamgrid.connect(guarded.address)


def test_what_cannot_be_a_token_or_an_authority_is_refused_at_once(tmp_path: Path) -> None:
    for token in ["", "two secrets", "sécret"]:
        with pytest.raises(
            streamgrid.InvalidArgument, match="^the token is not one word of ASCII$"
        ):
            streamgrid.Client(token=token)
    with pytest.raises(streamgrid.InvalidArgument, match="ca.pem: No such file"):
        streamgrid.Client(tls_ca=tmp_path / "ca.pem")
    (tmp_path / "ca.pem").write_text("to do")
    with pytest.raises(streamgrid.InvalidArgument, match="ca.pem holds no certificate"):
        streamgrid.Client(tls_ca=tmp_path / "ca.pem")

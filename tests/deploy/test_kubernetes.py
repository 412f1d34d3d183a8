"""The manifests' containers, run by Docker with their arguments, users, mounts, names and probes.

This is no cluster: it shows that the settings make a grid, not that Kubernetes takes them.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from containers import DEPLOY, attempt, run, succeeds, unique, wait

DOMAIN = "streamgrid.svc"


def stateful_set(name: str) -> dict:
    documents = yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text())
    return next(it["spec"] for it in documents if it["kind"] == "StatefulSet")


class Pods:
    def __init__(self, images: dict[str, str], secrets: Path, cleanup: ExitStack):
        self.images, self.secrets, self.cleanup = images, secrets, cleanup
        self.network, self.probes = unique("pods"), {}
        run("docker", "network", "create", "--internal", self.network)
        cleanup.callback(run, "docker", "network", "rm", self.network)

    def start(self, name: str) -> None:
        spec = stateful_set(name)
        pod = spec["template"]["spec"]
        [container], [secret] = pod["containers"], [it for it in pod["volumes"] if "secret" in it]
        user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
        options = ["--read-only", "--cap-drop=ALL", f"--user={user}", f"--network={self.network}"]
        for mount in container["volumeMounts"]:
            if mount["name"] == secret["name"]:
                source = self.secrets / secret["secret"]["secretName"]
                options.append(f"--volume={source}:{mount['mountPath']}:ro")
            else:
                options.append(f"--volume={mount['mountPath']}")
        for ordinal in range(spec["replicas"]):
            it = f"{name}-{ordinal}"
            arguments = [argument.replace("$(POD)", it) for argument in container["args"]]
            alias = f"--network-alias={it}.{spec['serviceName']}.{DOMAIN}"
            named = [f"--name={self.network}-{it}", f"--hostname={it}", alias, "--dns=127.0.0.1"]
            run("docker", "create", *options, *named, self.images[container["image"]], *arguments)
            self.cleanup.callback(self.remove, it)
            run("docker", "start", f"{self.network}-{it}")
            self.probes[it] = list(probes(container))

    def remove(self, pod: str) -> None:
        print(pod, attempt("docker", "logs", "--tail=5", f"{self.network}-{pod}").stderr)
        run("docker", "rm", "--force", "--volumes", f"{self.network}-{pod}")

    def inside(self, pod: str) -> list[str]:
        return ["docker", "exec", "-i", f"{self.network}-{pod}"]

    def wait(self) -> None:
        while self.probes:
            pod, commands = self.probes.popitem()
            assert commands
            for command in ([*self.inside(pod), *it] for it in commands):
                wait(f"a probe of {pod} passes", lambda command=command: succeeds(*command))


def probes(container: dict) -> Iterator[list[str]]:
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in (value for key, value in container.items() if key.endswith("Probe")):
        if get := probe.get("httpGet"):
            url = f"{get['scheme'].lower()}://127.0.0.1:{ports[get['port']]}{get['path']}"
            yield ["curl", "-fsS", "--cacert", "/secrets/ca.pem", url]
        else:
            yield probe["exec"]["command"]


@pytest.fixture
def pods(image: str, etcd_image: str, tmp_path: Path) -> Iterator[Pods]:
    secrets = tmp_path / "secrets"
    for name in ["etcd", "registry"]:
        names = [f"{name}-{ordinal}.{name}.{DOMAIN}" for ordinal in range(3)]
        run(DEPLOY / "trial-secrets.sh", secrets, name, name, *names)
    run(DEPLOY / "trial-secrets.sh", secrets, "node", "node", f"*.node.{DOMAIN}")
    with ExitStack() as cleanup:
        yield Pods({"streamgrid": image, "streamgrid-etcd": etcd_image}, secrets, cleanup)


def test_the_pods_make_a_grid(pods: Pods):
    pods.start("etcd")
    pods.start("registry")
    pods.wait()
    admin = ["streamgrid", "--tls-ca=/secrets/ca.pem", "--token-file=/secrets/admin.token"]
    token = pods.secrets / "node/node.token"

    def create_token() -> bool:
        for registry in ["registry-0", "registry-1", "registry-2"]:
            create = ["--server=127.0.0.1:7655", "token", "create", "nodes", "--node"]
            if secret := attempt(*pods.inside(registry), *admin, *create).stdout:
                token.write_text(secret)
                token.chmod(0o644)
                return True
        return False

    wait("a registry makes a token", create_token)
    pods.start("node")
    pods.wait()

    def at(node: str, *arguments: str, **options) -> str:
        server = f"--server={node}.node.{DOMAIN}:7654"
        return run(*pods.inside("registry-0"), *admin, server, *arguments, **options)

    at("node-0", "sql", "CREATE TABLE t (k TEXT, n BIGINT, PRIMARY KEY (k))")
    at("node-0", "publish", "t", input="k,n\na,1\na,2\n")
    rows = at("node-1", "query", "SELECT n FROM t")
    assert [json.loads(row)["n"] for row in rows.splitlines()] == [1, 2]

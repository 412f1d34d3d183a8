"""The images that the tests run. deploy/README.md says how to run them."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from containers import BASE_IMAGE, BINARY, DEPLOY, run, unique


@pytest.fixture(scope="session")
def image(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """STREAMGRID_IMAGE, or else the Dockerfile's runtime stage with the binary copied in."""
    if built := os.environ.get("STREAMGRID_IMAGE"):
        yield built
        return
    tag, context = unique("image"), tmp_path_factory.mktemp("image")
    runtime = (DEPLOY / "Dockerfile").read_text().partition("FROM ${BUILD_IMAGE}")[0]
    (context / "Dockerfile").write_text(runtime + "COPY streamgrid /usr/local/bin/\n")
    shutil.copy(BINARY, context / "streamgrid")
    yield from build(tag, context / "Dockerfile")


@pytest.fixture(scope="session")
def etcd_image() -> Iterator[str]:
    yield from build(unique("etcd"), DEPLOY / "compose/etcd.Dockerfile")


def build(tag: str, dockerfile: Path) -> Iterator[str]:
    base = f"--build-arg=RUNTIME_IMAGE={BASE_IMAGE}"
    run("docker", "build", "--force-rm", base, "-t", tag, "-f", dockerfile, dockerfile.parent)
    yield tag
    run("docker", "rmi", tag)

"""Running commands, and waiting for what they do."""

import os
import re
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BINARY = Path(os.environ.get("STREAMGRID", ROOT / "target/debug/streamgrid")).resolve()
BASE_IMAGE = os.environ.get("BASE_IMAGE", "debian:bookworm-slim")


def unique(what: str) -> str:
    return f"streamgrid-test-{what}-{uuid.uuid4().hex[:8]}"


def environment(**settings: str) -> dict[str, str]:
    """Without the caller's own grid and Compose project."""
    theirs = ("STREAMGRID_", "COMPOSE_")
    return {k: v for k, v in os.environ.items() if not k.startswith(theirs)} | settings


def commands(page: Path, section: str) -> list[str]:
    """The blocks of shell commands under a heading."""
    text = page.read_text().partition(f"\n## {section}\n")[2].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", text, re.S)


def attempt(*command: str | Path, **options) -> subprocess.CompletedProcess[str]:
    options.setdefault("env", environment())
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def run(*command: str | Path, **options) -> str:
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def succeeds(*command: str | Path, **options) -> bool:
    return attempt(*command, **options).returncode == 0


def wait(what: str, condition: Callable[[], object], seconds: float = 90) -> None:
    start = time.monotonic()
    while not condition():
        assert time.monotonic() - start < seconds, f"waited {seconds} s until {what}"
        time.sleep(0.2)
    print(f"{time.monotonic() - start:5.1f} s until {what}")

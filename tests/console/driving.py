"""What a user does: commands on the one side, and the page on the other."""

import subprocess
import time
from collections.abc import Callable

from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.select import Select

# In seconds. Only a failing test waits that long.
DEADLINE = 60


def eventually(read: Callable[[], object], wanted: object = True) -> None:
    end = time.monotonic() + DEADLINE
    while (found := read()) != wanted and time.monotonic() < end:
        time.sleep(0.05)
    assert found == wanted


class Grid:
    """A registry and a node, `n1`, in one process."""

    def __init__(self, binary: str) -> None:
        self.binary = binary
        self.start("127.0.0.1:0")

    def start(self, listen: str, *options: str) -> None:
        command = [self.binary, "up", "--memory", "--name", "n1", "--listen", listen, *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.address = self.process.stdout.readline().split()[-1]

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()

    def run(self, *args: str, stdin: str = "") -> str:
        command = [self.binary, *args, "--server", self.address]
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=DEADLINE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def publish(self, name: str, view: str, csv: str, table: str = "cpu") -> None:
        self.run("publish", table, "--name", name, "--view", view, stdin=csv)


class Page:
    def __init__(self, browser: WebDriver, grid: Grid) -> None:
        self.browser = browser
        self.url = f"http://{grid.address}/"

    def open(self) -> None:
        self.browser.get(self.url)
        eventually(self.find("#workspace").is_displayed)

    def find(self, selector: str) -> WebElement:
        eventually(lambda: bool(self.texts(selector)))
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector: str) -> list[str]:
        """Read in one step, so that no refresh comes between."""
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)"
        return list(self.browser.execute_script(script, selector))

    def text(self, selector: str) -> str:
        return "\n".join(self.texts(selector))

    def type(self, selector: str, text: str) -> None:
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def boxes(self) -> list[str]:
        return sorted(self.texts("#graph .box .name"))

    def edges(self) -> list[str]:
        return sorted(title.split(":")[0] for title in self.texts("#graph .edge title"))

    def query(self, sql: str, mode: str) -> None:
        self.type("#query textarea", sql)
        Select(self.find("#query select")).select_by_value(mode)
        self.find("#query [name=run]").click()

    def preview(self, name: str, sql: str) -> None:
        self.find("#add").click()
        self.type("#change [name=republisher]", name)
        self.type("#change [name=sql]", sql)
        self.proceed("Preview")

    def proceed(self, step: str) -> None:
        button = "#change [name=proceed]:enabled"
        eventually(lambda: self.text(button), step)
        self.find(button).click()

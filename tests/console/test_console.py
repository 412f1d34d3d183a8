"""The console, in a browser."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from driving import Grid, Page, eventually

HOSTILE = "<img src=x onerror=alert(1)></title><script>alert(2)</script>&amp;"


@pytest.fixture
def cpu(grid: Grid) -> None:
    grid.run(
        "sql",
        "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, n BIGINT, PRIMARY KEY (site, host))",
    )


@pytest.fixture
def agents(grid: Grid, cpu: None) -> None:
    grid.publish("a", "site = 'a'", "host,load,n\nh1,0.25,9007199254740993\n")
    grid.publish("b", "site = 'b'", "host,load\nh2,0.5\n")


def test_rows_arrive_in_the_table_the_chart_and_the_rates(
    grid: Grid, page: Page, agents: None
) -> None:
    page.open()
    page.query("SELECT host, load, n FROM cpu WHERE site = 'a'", "earliest")
    eventually(lambda: page.texts("#rows td"), ["h1", "0.25", "9007199254740993"])
    eventually(lambda: page.texts("#graph .rate text"), ["0/s"])

    grid.publish("a", "site = 'a'", "host,load\n" + "h3,0.75\n" * 300)
    eventually(lambda: page.text("#progress"), "Live · 301 rows, of which the newest 200 are shown")
    assert page.texts("#rows td")[:3] == ["h3", "0.75", "NULL"]
    assert page.texts("#legend .key") == ["h1", "h3"]
    assert len(page.texts("#chart polyline")) == 2
    eventually(lambda: len(page.texts("#graph .rate.flowing")), 1)

    page.find("#query [name=stop]").click()
    eventually(page.boxes, ["a", "b"])


def test_a_changing_answer_shows_the_rows_that_stand(grid: Grid, page: Page, agents: None) -> None:
    grid.run("sql", "ALTER TABLE cpu SET (lateness = '0 seconds', idle_timeout = '1 second')")
    page.open()
    page.query("SELECT site, load FROM cpu [PARTITION BY site ROWS 1]", "earliest")
    eventually(lambda: page.texts("#rows td"), ["a", "0.25", "b", "0.5"])
    grid.publish("a", "site = 'a'", "host,load\nh1,2\n")
    eventually(lambda: page.texts("#rows td"), ["a", "2", "b", "0.5"])


def test_a_query_runs_once_or_says_what_is_wrong(page: Page, agents: None) -> None:
    page.open()
    page.query("SELECT site, sum(load) FROM cpu GROUP BY site ORDER BY site DESC", "once")
    eventually(lambda: page.text("#progress"), "Done · 2 rows")
    assert page.texts("#rows td") == ["b", "0.5", "a", "0.25"]
    assert page.texts("#chart .bar") == ["0.5", "0.25"]

    page.query("SELECT lod FROM cpu", "now")
    eventually(lambda: "did you mean `load`" in page.text("#messages .error"))


def test_a_republisher_is_previewed_added_and_removed(grid: Grid, page: Page, agents: None) -> None:
    grid.run("republisher", "add", "all", "SELECT * FROM cpu")
    page.open()
    page.preview("east", "SELECT * FROM cpu WHERE sight = 'a'")
    eventually(lambda: "sight" in page.text("#preview .error"))

    page.type("#change [name=sql]", "SELECT * FROM cpu WHERE site = 'a'")
    page.proceed("Preview")
    eventually(lambda: page.texts("#preview summary b"), ["east", "all"])
    assert page.texts("#preview li > span") == ["+ a", "+ east", "− a"]
    assert "east" not in grid.run("republisher", "list")

    page.proceed("Add")
    eventually(page.edges, ["a → east", "b → all", "east → all"])
    assert page.boxes() == ["a", "all", "b", "east"]

    page.find("#details [data-remove=east]").click()
    eventually(lambda: page.texts("#preview li > span"), ["− a", "− east", "+ a"])
    page.proceed("Remove")
    eventually(page.edges, ["a → all", "b → all"])


def test_hostile_text_stays_text(grid: Grid, page: Page) -> None:
    name, value = f'"{HOSTILE}"', f"'{HOSTILE}'"
    grid.run("sql", f"CREATE TABLE {name} ({name} TEXT PRIMARY KEY, __proto__ DOUBLE)")
    grid.publish(HOSTILE, f"{name} = {value}", "__proto__\n1.5\n", table=HOSTILE)
    page.open()
    page.find("#tables a").click()
    # The query that the page suggests has the table's name in it.
    page.query(page.find("#query textarea").get_attribute("value") or "", "earliest")
    eventually(lambda: page.texts("#rows td")[:2], [HOSTILE, "1.5"])
    page.find("#members [data-select^=publisher]").click()
    page.preview(f"{HOSTILE}2", f"SELECT * FROM {name} WHERE {name} = {value}")
    eventually(lambda: HOSTILE in page.text("#preview"))

    for place in ["#tables", "#schema", "#graph", "#details", "#rows th", "#chart", "#members"]:
        assert HOSTILE in page.text(place), place
    assert (len(page.texts("img")), len(page.texts("script"))) == (1, 1)
    loaded = page.browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(entry["name"].startswith(page.url) for entry in loaded)


def test_a_thousand_producers_fit_in_a_few_boxes(grid: Grid, page: Page, cpu: None) -> None:
    def publish(n: int) -> None:
        grid.publish(f"p{n:03}", f"site = 's{n % 20}' AND host = 'h{n}'", "load\n1\n")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, range(1000)))
    for site in range(3):
        grid.run("republisher", "add", f"s{site}", f"SELECT * FROM cpu WHERE site = 's{site}'")
    grid.run("republisher", "add", "all", "SELECT * FROM cpu")
    page.open()
    assert page.boxes() == ["50 producers"] * 3 + ["850 producers", "all", "s0", "s1", "s2"]

    eventually(lambda: len(page.texts("#graph .rate")), 7)
    drawn = "[...document.querySelectorAll('.box, .rate')]"
    places = page.browser.execute_script(f"return {drawn}.map((it) => it.getBoundingClientRect())")
    for a, b in itertools.combinations(places, 2):
        is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]

    page.type("#find", "P777")
    eventually(lambda: page.texts("#members button"), ["p777"])
    page.find("#members button").click()
    eventually(lambda: {"p777 → all", "849 producers → all"} <= set(page.edges()))


def test_the_page_outlasts_its_node(grid: Grid, page: Page, agents: None) -> None:
    page.open()
    page.query("SELECT * FROM cpu", "now")
    eventually(lambda: page.text("#progress"), "Live · 0 rows")
    grid.stop()
    eventually(lambda: "does not answer" in page.text("#trouble"))
    eventually(lambda: page.text("#progress"), "Failed · 0 rows")
    grid.start(grid.address)
    eventually(page.find("#welcome").is_displayed)
    assert page.text("#trouble") == ""


class Blank(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()


def test_another_sites_page_cannot_drive_it(grid: Grid, page: Page, agents: None) -> None:
    script = """
        const [url, body] = arguments;
        const post = (options) =>
            fetch(`${url}console/api/apply`, { method: "POST", body, ...options });
        const json = { "content-type": "application/json" };
        const calls = [post({ headers: json }), post({ mode: "no-cors" })];
        calls.push(fetch(`${url}console/api/grid`));
        return Promise.all(calls.map((call) => call.then((it) => it.status, () => "refused")));
    """
    change = json.dumps({"add": {"name": "planted", "sql": "SELECT * FROM cpu"}})
    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.browser.get(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    assert page.browser.execute_script(script, page.url, change) == ["refused"] * 3
    assert "planted" not in grid.run("republisher", "list")
    # The browser has logged those refusals.
    page.browser.execute("getLog", {"type": "browser"})

    # The same script does work on the console's own page.
    page.open()
    assert page.browser.execute_script(script, page.url, change) == [200, 415, 200]
    assert "planted" in grid.run("republisher", "list")


def test_a_reader_logs_in_and_is_shown_only_its_site(
    grid: Grid, page: Page, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    grid.stop()
    grid.start("127.0.0.1:0", "--auth", f"--admin-token-file={tmp_path / 'admin'}")
    monkeypatch.setenv("STREAMGRID_TOKEN_FILE", str(tmp_path / "admin"))
    grid.run("sql", "CREATE TABLE cpu (site TEXT PRIMARY KEY, load DOUBLE)")
    grid.publish("own", "site = 'a'", "load\n1\n")
    grid.publish("secret", "site = 'secret'", "load\n2\n")
    token = grid.run("token", "create", "reader", "--read", "cpu:site = 'a'").strip()

    # As if it were typed into the browser's prompt, which then remembers it.
    page.browser.get(f"http://any:{token}@{grid.address}/")
    page.url = f"http://{grid.address}/"
    page.open()
    eventually(page.boxes, ["own"])
    page.query("SELECT site FROM cpu", "earliest")
    eventually(lambda: page.texts("#rows td"), ["a"])
    assert "secret" not in page.browser.page_source

    page.preview("all", "SELECT * FROM cpu")
    eventually(lambda: "permission denied" in page.text("#change"))

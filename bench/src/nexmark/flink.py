"""Runs NEXMark in Flink's local mode, as one task, with the settings of Flink's own suite.

Each line of stdin is ["load", directory], ["count", query] or ["time", query]. The reply is
[seconds, text]. Python only submits the SQL; all of the work is the JVM's.
"""

import importlib
import importlib.metadata
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

TABLES = {
    "auction": """id BIGINT, item_name STRING, description STRING, initial_bid BIGINT,
        reserve BIGINT, ts TIMESTAMP_LTZ(3), expires TIMESTAMP_LTZ(3), seller BIGINT,
        category BIGINT, extra STRING""",
    "bid": """auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING,
        ts TIMESTAMP_LTZ(3), extra STRING""",
    "person": """id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING,
        state STRING, ts TIMESTAMP_LTZ(3), extra STRING""",
}

SETTINGS = {
    "parallelism.default": "1",
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "table.local-time-zone": "UTC",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
}


def tumble(table: str) -> str:
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(ts), INTERVAL '10' SECOND))"


QUERIES = {
    "q0": "SELECT auction, bidder, price, ts, extra FROM bid",
    "q1": "SELECT auction, bidder, 0.908e0 * price AS euros, ts, extra FROM bid",
    "q2": "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
    "q3": """SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON a.seller = p.id
        WHERE a.category = 10 AND p.state IN ('or', 'id', 'ca')""",
    "q4": """SELECT category, AVG(closing) AS average
        FROM (SELECT a.category, MAX(b.price) AS closing
              FROM auction a JOIN bid b ON a.id = b.auction
              WHERE b.ts BETWEEN a.ts AND a.expires GROUP BY a.id, a.category)
        GROUP BY category""",
    "q5": """WITH counts AS (SELECT auction, window_start, window_end, COUNT(*) AS bids
            FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
            GROUP BY auction, window_start, window_end)
        SELECT c.window_start, c.auction, c.bids FROM counts c
        JOIN (SELECT window_start, window_end, MAX(bids) AS most FROM counts
              GROUP BY window_start, window_end) m
          ON c.window_start = m.window_start AND c.window_end = m.window_end
         AND c.bids >= m.most""",
    "q7": f"""SELECT b.auction, b.price, b.bidder, b.ts, b.extra FROM bid b
        JOIN (SELECT window_time, MAX(price) AS highest FROM {tumble("bid")}
              GROUP BY window_start, window_end, window_time) m
          ON b.price = m.highest
         AND b.ts > m.window_time - INTERVAL '10' SECOND AND b.ts <= m.window_time""",
    "q8": f"""SELECT p.id, p.name, p.window_start
        FROM (SELECT id, name, window_start, window_end FROM {tumble("person")}
              GROUP BY id, name, window_start, window_end) p
        JOIN (SELECT seller, window_start, window_end FROM {tumble("auction")}
              GROUP BY seller, window_start, window_end) a
          ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end""",
}


class Flink:
    def __init__(self) -> None:
        # By name, so that the script can be checked where Flink is not installed.
        self.api = importlib.import_module("pyflink.table")
        jvm = importlib.import_module("pyflink.java_gateway").get_gateway().jvm
        self.pid = jvm.java.lang.ProcessHandle.current().pid()
        self.tables = self.api.TableEnvironment.create(
            self.api.EnvironmentSettings.in_streaming_mode()
        )
        for key, value in SETTINGS.items():
            self.tables.get_config().set(key, value)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def load(self, directory: str) -> tuple[float, str]:
        for name, columns in TABLES.items():
            # Flink reads a time only with a space before its hour.
            ours, theirs = Path(directory, name), Path(directory, f"{name}.flink")
            theirs.write_bytes(re.sub(rb"(-\d\d)T(\d\d:)", rb"\1 \2", ours.read_bytes()))
            path = str(theirs).replace("'", "''")
            self.tables.execute_sql(
                f"""CREATE TABLE {name} ({columns},
                    WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND)
                WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'csv')"""
            )
        return 0, importlib.metadata.version("apache-flink")

    def count(self, query: str) -> tuple[float, str]:
        counts = self.tables.execute_sql(f"SELECT COUNT(*) FROM ({QUERIES[query]})").collect()
        return 0, str([row[0] for row in counts][-1])

    def cost(self, sql: str) -> float:
        """The JVM's processor time, from when the job has been planned and submitted."""
        sink = self.api.TableDescriptor.for_connector("blackhole").build()
        job: Any = self.tables.sql_query(sql).execute_insert(sink)
        before = self.cpu_seconds()
        job.wait()
        return self.cpu_seconds() - before

    def time(self, query: str) -> tuple[float, str]:
        """Without what any job costs to start and stop."""
        seconds = self.cost(QUERIES[query]) - self.cost("SELECT 1")
        if seconds <= 0:
            raise ValueError(f"{query} is too quick to measure; give more --rows")
        return seconds, ""


def main() -> None:
    # The JVM inherits stdout, and must not write among the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    flink = Flink()
    for line in sys.stdin:
        verb, argument = json.loads(line)
        print(json.dumps(getattr(flink, verb)(argument)), file=replies, flush=True)


if __name__ == "__main__":
    main()

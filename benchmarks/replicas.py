"""What a call costs a replica and its PostgreSQL, for sizing a deployment."""

from dataclasses import replace

import psutil
import psycopg

from benchmarks.calls import KEYED_WRITE, READ, standard_call
from benchmarks.harness import Options, serve_toolwire
from benchmarks.load import apply_load, require_wrk
from benchmarks.report import print_table
from tests.postgres import Postgres

_STORED = """SELECT pg_total_relation_size('toolwire_calls') + pg_total_relation_size('toolwire_claims'),
                    (SELECT count(*) FROM toolwire_calls)"""


def run(options: Options) -> None:
    require_wrk()
    rows = []
    for name, item in (("Read", READ), ("Durable keyed write", KEYED_WRITE)):
        with Postgres() as postgres:
            url = postgres.new_database()
            with (
                serve_toolwire("toolwire_calls", store_url=url) as (server, key),
                psycopg.connect(url, autocommit=True) as connection,
            ):
                database = replace(server, process=psutil.Process(connection.info.backend_pid).parent())
                before = database.cpu_seconds()
                figures = apply_load(server, standard_call(key, item), options.seconds * 2)
                database_seconds = database.cpu_seconds() - before
                stored, calls = connection.execute(_STORED).fetchone()
        costs = (
            figures.cpu_us_per_call,
            database_seconds * 1e6 / calls,
            stored / calls,
            figures.calls_per_second,
        )
        rows.append([name, *(f"{cost:,.0f}" for cost in costs)])
    print_table(
        f"replicas: as for calls, but one run of {options.seconds * 2} s on a new PostgreSQL on the same machine",
        ["Call", "Service CPU µs", "Database CPU µs", "Bytes stored", "Calls/s"],
        rows,
    )

"""Runs statements through psycopg 3. See README.md."""

import re
import sys
from datetime import UTC, datetime, timedelta

import psycopg


def parameter(field: str) -> int | str | datetime:
    kind, text = field[0], field[1:]
    if kind == "t":
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=int(text))
    return int(text) if kind == "i" else text


with psycopg.connect(autocommit=True) as connection:
    if "--unprepared" in sys.argv:
        connection.prepare_threshold = None
    for line in sys.stdin:
        sql, *fields = line.rstrip("\n").split("\t")
        try:
            cursor = connection.execute(re.sub(r"\$\d", "%s", sql), [parameter(field) for field in fields])
            for row in cursor if cursor.description else []:
                print(*row, sep="|")
            print("end 00000", flush=True)
        except psycopg.Error as error:
            print(error, file=sys.stderr)
            print("end", error.sqlstate, flush=True)

"""Prints a line for each table of the schema nab, and fails if a value comes back changed."""
import datetime as dt
import decimal
import math
import sys
import uuid

import pandas
import psycopg
import sqlalchemy

engine = sqlalchemy.create_engine("postgresql+psycopg://")
inspector = sqlalchemy.inspect(engine)
assert "nab" in inspector.get_schema_names()
for name in sorted(inspector.get_table_names("nab")):
    frame = pandas.read_sql_table(name, engine, schema="nab")
    source = pandas.read_csv(f"{sys.argv[1]}/{name}.csv", float_precision="round_trip")
    times = pandas.to_datetime(source["timestamp"], utc=True)
    assert sorted(zip(frame["time"], frame["value"])) == sorted(zip(times, source["value"])), name
    table = sqlalchemy.Table(name, sqlalchemy.MetaData(), schema="nab", autoload_with=engine)
    with engine.connect().execution_options(stream_results=True) as connection:
        high = connection.execute(sqlalchemy.select(table.c.value).where(table.c.value > 50)).all()
    assert len(high) == (source["value"] > 50).sum()
    print(name, len(frame), f"{math.fsum(frame['value']):.3f}")

sent = [
    -(2**63), 2**64, decimal.Decimal("-0.000000000000000000012300"), 5e-324, "温'\\", b"\x00\xff", True, None,
    dt.date(1, 1, 1), dt.time(23, 59, 59, 999999), dt.datetime(9999, 12, 31, 1, 2, 3, 4), dt.timedelta(-3, 5, 7),
    dt.datetime(1969, 12, 31, 23, 59, 59, 1, dt.timezone(dt.timedelta(hours=2))), uuid.uuid4(), [1.5, None],
]
with psycopg.connect() as hub:
    for place in ["%t", "%b"]:
        for binary in [False, True]:
            back = hub.execute("SELECT " + ", ".join([place] * len(sent)), sent, binary=binary).fetchone()
            assert list(back) == sent, (place, binary, back)

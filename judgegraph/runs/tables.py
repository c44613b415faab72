"""The store's tables. A change here needs a migration in `migrations/versions`."""

from sqlalchemy import Boolean, Column, Float, Index, Integer, MetaData, String, Table, Text

SCHEMA_VERSION = "0002"

metadata = MetaData()

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    # The same for every start of one command, so that a later one finds what to carry on.
    Column("key", String(64), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("started_at", Float, nullable=False),
    Column("ended_at", Float),
    # Until this or a later start of the command finishes without errors, or starts afresh.
    Column("resumable", Boolean, nullable=False),
    sqlite_autoincrement=True,
)

cases = Table(
    "cases",
    metadata,
    Column("hash", String(64), primary_key=True),
    Column("body", Text, nullable=False),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("case_id", Text, nullable=False),
    Column("case_hash", String(64), nullable=False),
    Column("judge", Text, nullable=False),
    Column("version", String(64), nullable=False),
    Column("status", String(16), nullable=False),
    Column("score", Float),
    Column("body", Text, nullable=False),
    Index("ix_verdicts_case_hash", "case_hash", "run_id"),
)

outputs = Table(
    "outputs",
    metadata,
    # A hash of the target, the case that it was given, and the number of the attempt.
    Column("key", String(64), primary_key=True),
    Column("run_id", Integer, primary_key=True),
    Column("case_hash", String(64), nullable=False),
    Column("failure", Text),
)

replies = Table(
    "replies",
    metadata,
    Column("key", String(64), primary_key=True),
    Column("body", Text, nullable=False),
    Column("created_at", Float, nullable=False),
)

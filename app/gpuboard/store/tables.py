"""The schema. `documents` is the record: runs, results, windows, devices and machines follow from it."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    Uuid,
    false,
    text,
)


class Instant(TypeDecorator[datetime]):
    """A time in UTC. SQLite would drop the offset of any other zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def _where_set(column: str, *indexed: str) -> Index:
    """An index of the few runs that have a value in `column`."""
    is_set = text(f"{column} IS NOT NULL")
    return Index(f"ix_runs_{column}", *indexed, sqlite_where=is_set, postgresql_where=is_set)


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# One row. Every write starts by raising `revision`, whose row lock puts revisions in commit order.
state = Table(
    "state",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("settings_revision", BigInteger, nullable=False),  # Of tokens, prices and matches.
    # A random mark for each recent write, newest first. After a restore or a failover, revisions are used
    # again, and only this tells a worker that the writes it has seen were lost.
    Column("trail", Text, nullable=False),
    Column("derivation", Text),  # The version of all that is packed or derived, and of the catalogue.
)

tokens = Table(
    "tokens",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("secret_hash", Text, nullable=False, unique=True),
    Column("created_at", Instant, nullable=False),
    Column("revoked_at", Instant),
)

machines = Table(
    "machines",
    metadata,
    Column("id", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("state", LargeBinary, nullable=False),
    Column("alias", Text),
    Column("retired_at", Instant),
)

devices = Table(
    "devices",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    # The card's slug before any correction. Another card under the same id starts another history.
    Column("identity", Text, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("state", LargeBinary),  # Null when every run is retracted.
    Column("retired_at", Instant),
    UniqueConstraint("id", "identity"),
)

runs = Table(
    "runs",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("id", Uuid, nullable=False, unique=True),
    Column("device", ForeignKey(devices.c.key), nullable=False),
    Column("machine", ForeignKey(machines.c.id), nullable=False),
    Column("token", ForeignKey(tokens.c.key)),
    Column("started_at", Instant, nullable=False),  # As the server believes, whatever the document says.
    Column("received_at", Instant, nullable=False),
    Column("retracted_at", Instant),
    Column("retracted_with_token", Boolean, nullable=False, server_default=false()),
    # These two tell clones apart.
    Column("machine_name", Text),
    Column("pci_address", Text),
    Column("imported", Boolean, nullable=False),
    Column("measured", Integer),
    Column("wrong", Integer, nullable=False),
    Column("driver", Text),
    Column("os", Text),
    Column("software", JSON, nullable=False),
    Column("labels", JSON, nullable=False, server_default="{}"),
    Column("statuses", JSON, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("verification", Uuid),  # Shared by the runs of one `gpuagent verify`.
    Column("slot_verdict", Text),
    Column("partial", Boolean),  # It left some of the node's cards idle.
    Column("unfit", Boolean),  # True where the slot or the node itself had a fault, and otherwise null.
    Column("load_rates", JSON(none_as_null=True)),  # Of a verification that can set a baseline.
    Column("symptoms", JSON(none_as_null=True)),  # Null without health readings.
    Index(None, "device", "started_at"),
    Index(None, "machine", "seq"),
    Index(None, "started_at"),
    Index("ix_runs_wrong", "device", sqlite_where=text("wrong > 0"), postgresql_where=text("wrong > 0")),
    _where_set("verification", "machine", "started_at"),
    _where_set("unfit", "device", "started_at"),
    _where_set("load_rates", "device", "started_at"),
)

documents = Table(
    "documents",
    metadata,
    Column("run", ForeignKey(runs.c.seq), primary_key=True),
    Column("body", LargeBinary, nullable=False),  # The JSON as posted, compressed with zlib.
)

# A query uses the index of these only if it spells out the same condition.
UNUSUAL_RESULT = text("(verdict <> 'clean' OR NOT checked)")

# The key begins with the run, so storing one only appends. A series' history goes through `runs`.
results = Table(
    "results",
    metadata,
    Column("run", Integer, nullable=False),
    Column("workload", Text, nullable=False),
    Column("precision", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("backend", Text, nullable=False),
    Column("implementation", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("position", Integer, nullable=False),
    Column("checked", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("reason", Text),
    Column("flags", Text, nullable=False),  # Separated by spaces.
    Column("unit", Text),
    Column("rate", Double),
    Column("seconds", Double),
    Column("end_to_end_rate", Double),
    Column("watts", Double),
    Column("sustained_rate", Double),
    Column("sustained_watts", Double),
    Column("temperature_c", Double),
    Column("clock_mhz", Double),
    PrimaryKeyConstraint("run", "workload", "precision", "size", "backend", "implementation", "version"),
    Index(
        "ix_results_unusual",
        "run",
        "verdict",
        "checked",
        sqlite_where=UNUSUAL_RESULT,
        postgresql_where=UNUSUAL_RESULT,
    ),
    sqlite_with_rowid=False,
)

# The latest results of each series that a device has ever tried.
windows = Table(
    "windows",
    metadata,
    Column("device", Integer, primary_key=True),
    Column("series", Text, primary_key=True),  # As JSON.
    Column("revision", BigInteger, nullable=False),
    Column("packed", LargeBinary),  # Null when no run that stands has the series.
    sqlite_with_rowid=False,
)

prices = Table(
    "prices",
    metadata,
    Column("card", Text, primary_key=True),
    Column("usd", Double, nullable=False),
)

# An admin's word that the devices which would be filed under `identity` are really `card`.
matches = Table(
    "matches",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("card", Text, nullable=False),
)

# The slugs that devices had under an earlier catalogue, so that old addresses still lead to them.
former_slugs = Table(
    "former_slugs",
    metadata,
    Column("former", Text, primary_key=True),
    Column("slug", Text, nullable=False),
)

# Ids that several machines report. `keeper` is the first of them, whose runs stay under the plain id.
shared_ids = Table(
    "shared_ids",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("keeper", Text, nullable=False),  # A name for a machine's id, and a machine's id for a device's.
)

# As 0.1.0 wrote them. Each is carried into an episode, once.
acknowledgements = Table(
    "acknowledgements",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("run_id", Uuid),
    Column("at", Instant, nullable=False),
    Column("by", Text, nullable=False),
    Column("note", Text),
    Column("carried", Boolean, nullable=False, server_default=false()),
)

episodes = Table(
    "episodes",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("finding", Text, nullable=False, index=True),
    Column("opened_at", Instant, nullable=False),
    Column("live", Boolean, nullable=False, index=True),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),  # The whole episode, as JSON.
)

episode_machines = Table(
    "episode_machines",
    metadata,
    Column("machine", Text, primary_key=True),
    Column("episode", ForeignKey(episodes.c.id), primary_key=True, index=True),
)

notices = Table(
    "notices",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("at", Instant, nullable=False, index=True),
    Column("action", Text, nullable=False),
    Column("finding", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("held", Text, index=True),  # Why it is not to be told yet.
)

receivers = Table(
    "receivers",
    metadata,
    Column("id", Text, primary_key=True),  # A hash of its address, which holds secrets.
    Column("told_through", Integer, nullable=False),  # A notice's `seq`.
    Column("not_before", Instant, nullable=False),  # The end of a claim, or of the wait after a failure.
)

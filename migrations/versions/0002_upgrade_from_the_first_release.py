"""Upgrade the schema of release 0.1.0"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Without a mark here, all derived data is rebuilt when the database is opened. That fills the rest.
    op.add_column("state", sa.Column("derivation", sa.Text()))
    op.add_column("devices", sa.Column("retired_at", sa.DateTime()))
    _widen_runs()
    _keep_windows()
    _remember_ids()
    _keep_episodes()


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _widen_runs() -> None:
    for column in (
        _flag("retracted_with_token"),
        sa.Column("machine_name", sa.Text()),
        sa.Column("pci_address", sa.Text()),
        sa.Column("labels", sa.JSON(), nullable=False, server_default="{}"),
        sa.Column("verification", sa.Uuid()),
        sa.Column("slot_verdict", sa.Text()),
        sa.Column("partial", sa.Boolean()),
        sa.Column("unfit", sa.Boolean()),
        sa.Column("load_rates", sa.JSON()),
        sa.Column("symptoms", sa.JSON()),
    ):
        op.add_column("runs", column)
    # Only the retraction of a token gave several runs the same time.
    op.execute(
        "UPDATE runs SET retracted_with_token = TRUE WHERE retracted_at IN "
        "(SELECT retracted_at FROM runs GROUP BY retracted_at HAVING count(*) > 1)"
    )
    for name, owner in (("verification", "machine"), ("unfit", "device"), ("load_rates", "device")):
        is_set = sa.text(f"{name} IS NOT NULL")
        op.create_index(
            f"ix_runs_{name}", "runs", [owner, "started_at"], sqlite_where=is_set, postgresql_where=is_set
        )


def _keep_windows() -> None:
    op.create_table(
        "windows",
        sa.Column("device", sa.Integer(), primary_key=True),
        sa.Column("series", sa.Text(), primary_key=True),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("packed", sa.LargeBinary()),
        sqlite_with_rowid=False,
    )
    op.drop_table("cases")
    op.drop_index("ix_results_not_clean", "results")
    op.drop_index("ix_results_not_checked", "results")
    unusual = sa.text("(verdict <> 'clean' OR NOT checked)")
    op.create_index(
        "ix_results_unusual",
        "results",
        ["run", "verdict", "checked"],
        sqlite_where=unusual,
        postgresql_where=unusual,
    )
    op.add_column("results", sa.Column("temperature_c", sa.Double()))
    op.add_column("results", sa.Column("clock_mhz", sa.Double()))


def _remember_ids() -> None:
    op.create_table(
        "shared_ids",
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("keeper", sa.Text(), nullable=False),
    )
    op.create_table(
        "former_slugs",
        sa.Column("former", sa.Text(), primary_key=True),
        sa.Column("slug", sa.Text(), nullable=False),
    )


def _keep_episodes() -> None:
    op.add_column("acknowledgements", _flag("carried"))
    op.create_table(
        "episodes",
        sa.Column("id", sa.Uuid(), primary_key=True),
        sa.Column("finding", sa.Text(), nullable=False, index=True),
        sa.Column("opened_at", sa.DateTime(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False, index=True),
        sa.Column("revision", sa.BigInteger(), nullable=False, index=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "episode_machines",
        sa.Column("machine", sa.Text(), primary_key=True),
        sa.Column("episode", sa.Uuid(), sa.ForeignKey("episodes.id"), primary_key=True, index=True),
    )
    op.create_table(
        "notices",
        sa.Column("seq", sa.Integer(), primary_key=True),
        sa.Column("at", sa.DateTime(), nullable=False, index=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("action", "finding", "kind", "summary")),
        sa.Column("held", sa.Text(), index=True),
    )
    op.create_table(
        "receivers",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("told_through", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.DateTime(), nullable=False),
    )

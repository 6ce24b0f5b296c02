"""Keep a row for each series of a device, mark how derived data was made, and remember former slugs"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # Without a mark, all derived data is rebuilt when the database is opened, which fills `windows`.
    op.add_column("state", sa.Column("derivation", sa.Text()))
    op.create_table(
        "windows",
        sa.Column("device", sa.Integer(), nullable=False),
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("packed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("device", "series", name="pk_windows"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "former_slugs",
        sa.Column("former", sa.Text(), nullable=False),
        sa.Column("slug", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("former", name="pk_former_slugs"),
    )
    op.drop_table("cases")
    op.drop_index("ix_results_not_clean", "results")
    op.drop_index("ix_results_not_checked", "results")

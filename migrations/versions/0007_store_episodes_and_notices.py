"""Store the episodes of findings, and what is to be told of them"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column(
        "acknowledgements", sa.Column("carried", sa.Boolean(), nullable=False, server_default=sa.false())
    )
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
    )
    op.create_table(
        "receivers",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("told_through", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.DateTime(), nullable=False),
    )

"""Counts the tokens that were written to a provider's cache. No earlier completion recorded any."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("completions", sa.Column("cache_write_tokens", sa.BigInteger, nullable=False, server_default="0"))
    op.alter_column("completions", "cache_write_tokens", server_default=None)

"""Alembic runs this file, on the connection that `upgrade` has locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()

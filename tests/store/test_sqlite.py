"""The embedded database: its format, and what a person is told when it cannot be used."""

import re
import sqlite3
from contextlib import closing

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from orchestrator.store import migrate, presence, tables
from support.embedded import store_of
from support.steps import refused


def execute(project, sql):
    with closing(sqlite3.connect(project / ".bide/bide.db", isolation_level=None)) as database:
        return database.execute(sql).fetchall()


async def test_the_migrations_build_exactly_the_tables(database, open_app):
    stored_in = store_of(await open_app())._database
    options = {"version_table": stored_in.version_table}
    async with stored_in.engine().connect() as connection:
        differences = await connection.run_sync(
            lambda it: compare_metadata(MigrationContext.configure(it, opts=options), tables.metadata)
        )
    # Each kind of database makes its own full-text index.
    assert [it for it in differences if not re.search("ticket_words_index|'indexed'", str(it))] == []


async def test_it_is_durable(project, open_app):
    assert await store_of(await open_app())._database.read(text("PRAGMA synchronous")) == [(2,)]
    assert execute(project, "PRAGMA journal_mode") == [("wal",)]


async def test_the_data_folder_is_private_and_ignores_itself(project, open_app):
    await open_app()
    assert ((project / ".bide").stat().st_mode & 0o777, (project / ".bide/.gitignore").read_text()) == (0o700, "*\n")


async def test_a_database_from_a_newer_bide_is_left_alone(project, open_app):
    await open_app()
    execute(project, "UPDATE alembic_version SET version_num = '9999'")
    with refused("store_error", "newer bide"):
        await open_app()


async def test_a_newer_bide_does_not_migrate_under_an_older_scheduler(project, open_app, monkeypatch):
    await open_app()
    monkeypatch.setattr(migrate, "HEAD", "9999")
    with presence.present(project / ".bide", "older"), refused("store_error", r"Shut that down first \(kill \d+\)"):
        await open_app()


async def test_a_damaged_database_is_named_and_left_as_it_is(project, open_app):
    damaged = project.write(".bide/bide.db", "not a database" * 100)
    with refused("store_error", "restore a backup"):
        await open_app()
    assert damaged.read_text() == "not a database" * 100


def test_many_processes_can_be_the_first_to_open_it(database, project):
    project.write("bide.toml", '[executors.ok]\nkind = "shell"\ncommand = ["true"]')
    commands = [project.start("submit", "job", "--json") for _ in range(6)]
    assert sorted(command.wait().json.get("id") or command.out for command in commands) == [1, 2, 3, 4, 5, 6]

"""PostgreSQL as people really have it: URLs from a hosting service, and a database that another program uses too."""

from contextlib import closing

import asyncpg
import pytest

from bide import BideError, Ready
from orchestrator.store import copying
from orchestrator.store.backends.postgres import Postgres
from support.embedded import script, settle, store_of
from support.postgres import Postgres as Server
from support.steps import refused

THEIRS = """
CREATE TABLE alembic_version (version_num varchar(32), CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num));
INSERT INTO alembic_version VALUES ('%s');
CREATE TABLE users (id int); INSERT INTO users VALUES (7)
"""


async def run_sql(url, sql, query="SELECT 1"):
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(sql)
        return await connection.fetchval(query)
    finally:
        await connection.close()


@pytest.fixture
def url(postgres, monkeypatch):
    monkeypatch.setenv("BIDE_DATABASE", url := postgres.new_database())
    return url


@pytest.mark.parametrize(
    "query", ["connect_timeout=5", "connect_timeout=0", "sslmode=prefer&channel_binding=prefer&keepalives=1"]
)
async def test_libpqs_parameters_are_taken(url, open_app, monkeypatch, query):
    monkeypatch.setenv("BIDE_DATABASE", f"{url}?{query}")
    assert (await (await open_app(w=script())).submit("job")).id == 1


@pytest.mark.parametrize("revision", ["9f3c1ab2", "0001"])
async def test_another_programs_alembic_is_left_alone(url, project, open_app, postgres, monkeypatch, revision):
    await run_sql(url, THEIRS % revision)
    app = await open_app(w=script(Ready()))
    await app.submit("job")
    assert (await settle(app)).phase == "person/review"
    assert await run_sql(url, "SELECT 1", "SELECT version_num FROM alembic_version") == revision
    assert await store_of(app).back_up(project / "saved.db") == 1
    monkeypatch.setenv("BIDE_DATABASE", other := postgres.new_database())
    await run_sql(other, THEIRS % revision)
    assert await store_of(await open_app()).copy_from(project / "saved.db") == 1


async def test_a_database_of_the_first_format_gives_up_alembics_table(url, open_app, monkeypatch):
    with monkeypatch.context() as first_release:
        first_release.setattr(Postgres, "version_table", "alembic_version")
        await copying.upgrade(Postgres(url, stall=5), "0001")
    await (await open_app(w=script())).submit("job")
    await run_sql(url, THEIRS % "0001")
    assert [ticket.title for ticket in await (await open_app()).ls()] == ["job"]


async def test_a_table_of_the_same_name_is_named_and_a_schema_is_the_way_out(url, open_app, monkeypatch):
    await run_sql(url, "CREATE TABLE events (id int); CREATE SCHEMA bide")
    with refused("store_error", "another program's table 'events'.*search_path=bide"):
        await open_app()
    monkeypatch.setenv("BIDE_DATABASE", f"{url}?search_path=bide")
    assert (await (await open_app(w=script())).submit("job")).id == 1


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("channel_binding=require", "cannot enforce channel_binding=require"),
        ("gssencmode=require", "cannot enforce gssencmode=require"),
        ("sslmode=verify-full", 'root certificate file ".*root.crt" does not exist'),
        ("sslmode=require&sslrootcert=system", "only with sslmode=verify-full"),
    ],
)
async def test_a_safeguard_that_cannot_be_kept_is_refused(url, open_app, monkeypatch, tmp_path, query, cause):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BIDE_DATABASE", f"{url}?{query}")
    with pytest.raises(BideError, match=cause):
        await open_app(w=script())


@pytest.mark.suite("services")
async def test_the_systems_certificates_are_used_and_the_name_is_checked(open_app, monkeypatch):
    with closing(Server(tls=True)) as server:
        url = f"{server.new_database()}?sslrootcert=system"
        monkeypatch.setenv("BIDE_DATABASE", url.replace("127.0.0.1", "localhost"))
        with pytest.raises(BideError, match="certificate verify failed"):
            await open_app(w=script())
        monkeypatch.setenv("SSL_CERT_FILE", server.certificate)
        assert (await (await open_app(w=script())).submit("job")).id == 1
        monkeypatch.setenv("BIDE_DATABASE", url)
        with pytest.raises(BideError, match="mismatch"):
            await open_app(w=script())

"""A database or a workspace that fails gives a clear error, and loses nothing."""

import shutil
import sqlite3
from contextlib import closing

import anyio
from sqlalchemy import text

from bide import Ask, Orchestrator, Ready
from orchestrator.store import copying, migrate
from orchestrator.store.backends import sqlite
from support.embedded import eventually, in_phase, running, script, settle, store_of
from support.steps import Held, refused


async def test_a_full_disk_refuses_the_write_and_keeps_the_rest(open_app, monkeypatch):
    app = await open_app(w=script(Ask(prompt="?")))
    await app.submit("job")
    before = await settle(app)
    with monkeypatch.context() as patch:
        # SQLite takes this to mean the pages that it has now, and then fails as it does on a full disk.
        patch.setattr(sqlite, "_PRAGMAS", (*sqlite._PRAGMAS, "max_page_count=1"))
        full = await open_app()
        with refused("store_error", "Free some disk space"):
            await full.answer("1.1", "x" * 100_000)
        assert await full.show(1) == before
    assert (await full.answer("1.1", "x" * 100_000)).phase == "working/queued"


async def test_a_report_outlasts_a_locked_database(project, open_app, monkeypatch, caplog):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    app = await open_app(w=(worker := script(held := Held())))
    await app.submit("job")
    async with running(app):
        await held.entered.wait()
        with closing(sqlite3.connect(project / ".bide/bide.db")) as other:
            await eventually(lambda: lock(other))
            with refused("store_error", "Close that program"):
                await app.note(1, "text")
            held.go.set()
            await eventually(lambda: "locked" in caplog.text)
        await in_phase(app, 1, "person/review")
    assert len(worker.seen) == 1


def lock(connection):
    connection.execute("PRAGMA busy_timeout=0")
    try:
        return connection.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        return None


def test_a_damaged_database_is_named_and_a_backup_restores_it(project):
    project.write("bide.toml", '[executors.ok]\nkind = "shell"\ncommand = ["true"]')
    project.bide("submit", "job")
    project.bide("backup", "saved.db")
    assert "replaces nothing" in project.refusal("backup", "saved.db")["message"]
    file = project / ".bide/bide.db"
    file.write_bytes(damaged := file.read_bytes()[:20_000].ljust(file.stat().st_size, b"\xff"))
    for command in (["ls"], ["submit", "job"], ["backup", "other.db"]):
        assert "restore a backup" in project.refusal(*command)["message"]
    assert file.read_bytes() == damaged and not (project / "other.db").exists()
    file.unlink()
    project.bide("copy", "saved.db")
    assert project.settle()["phase"] == "ended/succeeded"


async def test_a_deleted_workspace_is_named_and_the_answer_is_kept(open_app):
    app = await open_app(w=(worker := script(Ask(prompt="?"), Ready())))
    await app.submit("job")
    shutil.rmtree((await settle(app)).workspace)
    await app.answer("1.1", "yes")
    assert "was deleted" in (await settle(app)).attentions[0].prompt
    await app.resume(1)
    assert (await settle(app)).phase == "person/review" and worker.seen[1][0]["values"] == {"text": "yes"}


async def test_a_backup_is_of_one_moment(database, open_app, tmp_path, monkeypatch):
    app = await open_app(w=script(Ask(prompt="?")))

    async def keep_submitting():
        while True:
            await app.wait((await app.submit("job")).id)

    async with running(app), anyio.create_task_group() as tasks:
        tasks.start_soon(keep_submitting)
        await eventually(app.inbox)
        (tmp_path / "restored/.bide").mkdir(parents=True)
        await store_of(app).back_up(tmp_path / "restored/.bide/bide.db")
        tasks.cancel_scope.cancel()
    monkeypatch.delenv("BIDE_DATABASE", raising=False)
    async with Orchestrator.open(tmp_path / "restored") as restored:
        records = await store_of(restored).reads.some([ticket.id for ticket in await restored.ls()])
        assert records and [len(await restored.log(it.id)) for it in records] == [it.counts.events for it in records]
        assert len(await restored.inbox()) == sum(len(record.pending.waits) for record in records)


async def test_a_migration_backs_up_first(database, project, open_app, tmp_path, monkeypatch):
    await (await open_app(w=script())).submit("job")
    scripts = shutil.copytree(copying.SCRIPTS, tmp_path / "migrations")
    (scripts / "versions/9999.py").write_text(
        f'from alembic import op\nrevision, down_revision = "9999", "{migrate.HEAD}"\n'
        "def upgrade():\n    op.execute(\"UPDATE tickets SET title = 'changed'\")\n"
    )
    monkeypatch.setattr(copying, "SCRIPTS", scripts)
    monkeypatch.setattr(migrate, "HEAD", "9999")
    ((title,),) = await store_of(await open_app())._database.read(text("SELECT title FROM tickets"))
    assert title == "changed"
    with closing(sqlite3.connect(project / ".bide/bide.before-9999.db")) as backup:
        assert backup.execute("SELECT title FROM tickets").fetchall() == [("job",)]

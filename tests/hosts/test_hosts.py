import os

import asyncpg

from bide import Ask, Ready
from orchestrator.service.actors import person
from orchestrator.store import migrate
from orchestrator.store.writing import listeners
from support.embedded import eventually, in_phase, running, script, service_of, settle, store_of
from support.processes import alive, lines
from support.repository import commit, in_a_worktree, writes
from support.steps import Held, refused


async def test_a_host_claims_only_its_executors_and_is_woken_by_another(host, open_on, monkeypatch):
    monkeypatch.setattr(listeners, "POLL", 3600)
    one, other = (
        await open_on(host("one", "1h"), cpu=script(Ready())),
        await open_on(host("other", "1h"), gpu=script(Ready())),
    )
    async with running(other):
        await eventually(service_of(other).admin.schedulers)
        await one.submit("here", executor="cpu")
        await one.submit("there", executor="gpu")
        await in_phase(one, 2, "person/review")
    assert [(t.phase, t.host) for t in await one.ls()] == [
        ("working/queued", None),
        ("person/review", store_of(other).host),
    ]


async def test_a_ticket_goes_back_to_its_workspace_or_a_person_moves_it(host, open_on):
    first, second = host("first"), host("second")
    for checkout in (first, second):
        commit(checkout, {"a.txt": f"{checkout.folder.name}\n"})
    home = await open_on(first, w=in_a_worktree(writes({"new.txt": "half\n"}, Ask(prompt="?"))))
    away = await open_on(second, w=(elsewhere := in_a_worktree(Ready())))
    await home.submit("job")
    await settle(home)
    assert "+half" in (await service_of(away).workspaces.diff(1)).whole
    await away.answer("1.1", "go")
    async with running(away):
        (told,) = (await in_phase(away, 1, "person/blocked")).attentions
        assert store_of(home).host in told.prompt and elsewhere.seen == []
        async with running(home):
            await in_phase(away, 1, "person/answer")
        await away.answer("1.3", "go on")
        await in_phase(away, 1, "person/blocked")
        await away.retry(1)
        moved = await in_phase(away, 1, "person/review")
    assert moved.workspace.startswith(str(second.work)) and (first.work / "workspaces/1/new.txt").exists()
    assert [item["type"] for item in elsewhere.seen[0]] == ["answer", "recovery"]


async def test_a_scheduler_that_cannot_renew_ends_its_turns(host, open_on, postgres):
    async def sleeps(turn):
        await (await turn.start_process(["sh", "-c", "echo $$ > pid; exec sleep 600"])).wait()

    app = await open_on(checkout := host("one"), w=script(sleeps, Ready(), workspace="project"))
    await app.submit("job")
    async with running(app):
        (pid,) = await eventually(lambda: lines(checkout / "pid"))
        postgres.crash()
        try:
            await eventually(lambda: not alive(pid))
        finally:
            postgres.start()
        await in_phase(app, 1, "person/review")
    assert "could not renew" in next(event.text for event in await app.log(1) if event.type == "interrupted")


async def test_a_locked_ticket_holds_up_no_claim(host, open_on):
    app = await open_on(host("one"), w=script(Ready()))
    await service_of(app).admin.pause_all(person())
    for title in ("locked", "free"):
        await app.submit(title)
    await settle(app)
    locker = await asyncpg.connect(os.environ["BIDE_DATABASE"])
    await locker.execute("BEGIN; SELECT 1 FROM tickets WHERE id = 1 FOR UPDATE")
    await service_of(app).admin.resume_all(person())
    async with running(app):
        await in_phase(app, 2, "person/review")
        await locker.close()
        await in_phase(app, 1, "person/review")


async def test_a_newer_bide_does_not_migrate_under_another_hosts_scheduler(host, open_on, monkeypatch):
    app = await open_on(host("old", "1h"), w=script(held := Held()))
    await app.submit("job")
    async with running(app):
        await held.entered.wait()
        monkeypatch.setattr(migrate, "HEAD", "9999")
        with refused("store_error", store_of(app).host):
            await open_on(host("new"))


async def test_a_project_is_copied_in_and_backed_up_out(project, open_app, postgres, monkeypatch):
    project.write("bide.toml", "")
    app = await open_app(w=script(Ask(prompt="哪一个\0?")))
    await app.submit("job", key="k", labels=["a"])
    before, history = await settle(app), await app.log(1)
    assert "BIDE_DATABASE" in project.refusal("copy")["message"]
    monkeypatch.setenv("BIDE_DATABASE", postgres.new_database())
    assert project.json("copy") == {"tickets": 1}
    assert "from before the copy" in project.refusal("run", env={"BIDE_DATABASE": ""})["message"]
    refusal = project.refusal("copy")["message"]
    assert "has tickets already" in refusal and "hunter2" not in refusal
    moved = await open_app(w=script(Ready()))
    assert (await moved.ls(label="a"), await moved.log(1), (await moved.submit("job", key="k")).id) == (
        [before],
        history,
        1,
    )
    await moved.answer("1.1", "this")
    after = await settle(moved)
    project.bide("backup", "saved.db")
    monkeypatch.setenv("BIDE_DATABASE", postgres.new_database())
    project.bide("copy", "saved.db")
    assert after.phase == "person/review" and await (await open_app()).show(1) == after


def test_a_wrong_url_is_named_without_its_password(project, postgres):
    project.write("bide.toml", "")
    for url, saying in ((postgres.new_database() + "x", "createdb"), ("mysql://a:hunter2@b/c", "postgresql://")):
        message = project.refusal("ls", env={"BIDE_DATABASE": url})["message"]
        assert saying in message and "hunter2" not in message

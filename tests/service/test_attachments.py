import shutil
from pathlib import Path

import pytest

from bide import Action, Ask, BideError, Blocked, Orchestrator, Ready
from schemas.attachments import LARGEST, unused_name
from support.embedded import script, settle, store_of
from support.repository import commit, in_a_worktree


@pytest.fixture
def log(tmp_path):
    (file := tmp_path / "错误 log.txt").write_bytes(b"\0\xff broke")
    return file


async def reads_them(turn):
    paths = [*turn.ticket.attachments, *(path for item in turn.inputs for path in getattr(item, "attachments", ()))]
    for path in paths:
        assert (await turn.gate(Action(tool="read", args={"path": path}))).outcome == "proceed"
    return Ready(result=[[Path(path).name, Path(path).read_bytes().hex()] for path in paths])


async def test_they_reach_the_executor_unasked_and_stay_out_of_the_diff(database, project, open_app, log):
    commit(project, {"a.txt": "a\n"})
    app = await open_app(agent=in_a_worktree(Blocked(reason="Which log?"), reads_them))
    await app.submit("Look", attach=log)
    await settle(app)
    log.write_bytes(b"second")
    await app.say(1, "This one", attach=[log])
    log.unlink()
    # As on a host that has never had them.
    shutil.rmtree(project.work / "attachments")
    ticket, second = await settle(app), ["错误 log-2.txt", b"second".hex()]
    assert ticket.result == [["错误 log.txt", b"\0\xff broke".hex()], second, second]
    assert ticket.attachments == ["错误 log.txt", "错误 log-2.txt"] and ticket.attentions[0].work.changes.paths == ()


async def test_a_message_that_answers_a_question_brings_its_files_too(open_app, log):
    app = await open_app(agent=(agent := script(Ask(prompt="Which log?"), Ready())))
    await app.submit("Look")
    await settle(app)
    await app.say(1, "This one", attach=log)
    await settle(app)
    answer, message = agent.seen[1]
    assert answer["values"] == {"text": "This one"} and Path(message["attachments"][0]).name == log.name


@pytest.mark.parametrize(("tool", "whose"), [("read", "1"), ("edit", "2")])
async def test_another_tickets_are_not_free_to_read_nor_its_own_to_change(project, open_app, log, tool, whose):
    async def tries(turn):
        await turn.gate(Action(tool=tool, args={"path": str(project.work / "attachments" / whose / log.name)}))

    app = await open_app(first=script(Ready()), second=script(tries))
    for executor in ("first", "second"):
        await app.submit("Look", attach=log, executor=executor)
    assert (await settle(app, 2)).attentions[0].kind == "approval"


async def test_past_a_limit_nothing_is_sent(database, open_app, log, tmp_path):
    app, large = await open_app(agent=script(Ready())), tmp_path / "large"
    large.write_bytes(b"x" * LARGEST)
    await app.submit("Look", attach=[large, *[log] * 18])
    assert len(await app.attachment(1, "large")) == LARGEST
    large.write_bytes(b"x" * (LARGEST + 1))
    for files, cause in (([large], "25 MB"), ([log, log], "make 21"), ([tmp_path], "directory"), (["gone"], "No such")):
        with pytest.raises(BideError, match=cause):
            await app.say(1, "More", attach=files)
    assert (len((ticket := await app.show(1)).attachments), ticket.inputs) == (19, 0)


async def test_a_backup_and_a_fork_have_them_and_can_be_searched(
    database, open_app, log, tmp_path, monkeypatch, postgres
):
    app = await open_app(agent=script(Ready()))
    await app.submit("Look closely", attach=log)
    await settle(app)
    await app.fork("1.1")
    await store_of(app).back_up(tmp_path / "backup.db")
    if database == "postgres":
        monkeypatch.setenv("BIDE_DATABASE", postgres.new_database())
    (tmp_path / "restored").mkdir()
    async with Orchestrator.open(tmp_path / "restored") as restored:
        await store_of(restored).copy_from(tmp_path / "backup.db")
        assert await restored.attachment(2, log.name) == log.read_bytes()
        assert len(await restored.ls(search="closely")) == 2


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        ("../../.git/config", "config"),
        ("C:\\Users\\shot.PNG", "shot-2.PNG"),
        ("..", "attachment"),
        ("-rf\n\x1b.txt", "rf  .txt"),
        ("长" * 200 + ".log", "长" * 65 + ".log"),
    ],
)
def test_a_name_is_made_safe_and_unique(wanted, given):
    assert unused_name(wanted, ["shot.png"]) == given

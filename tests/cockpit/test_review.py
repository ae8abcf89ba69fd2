from support.embedded import settle
from support.repository import commit, in_a_worktree, writes

CODE = "".join(f"line_{number} = {number}\n" for number in range(1, 61))


async def under_review(project, open_app):
    commit(project, {"a.py": CODE})
    changed = CODE.replace("= 2\n", "= 'two'\n").replace("= 50\n", "= '" + "长" * 60 + "end'\n")
    agent = in_a_worktree(writes({"a.py": changed, "uv.lock": "locked\n", "z.py": "last = 1\n"}))
    other = await open_app(tree=agent)
    await other.submit("Change it", body="Use words.", executor="tree")
    await settle(other)
    return other, agent


async def test_a_person_moves_by_hunk_and_file_and_sends_their_comments_together(project, open_app, cockpit):
    other, agent = await under_review(project, open_app)
    async with cockpit() as person:
        await person.sees("Asked: Use words.")
        await person.presses("d", at="1.1")
        await person.sees("3 files, +4 -2")
        await person.presses("n", "n", *"jjjjj")
        await person.sees("end'")
        await person.presses("c", *"Long", "enter")
        await person.sees("To send: Long")
        await person.presses("]")
        await person.sees("▸ uv.lock  +1 -0  (new, generated)")
        assert "locked" not in person.screen
        await person.presses("z")
        await person.sees("+locked")
        await person.presses("]", "j", "j", "c", *"Why", "enter", "escape", "a")
        await person.sees("drop your comments?")
        await person.presses("n", "d")
        await person.sees("r send 2")
        await person.presses("r", "enter")
        await person.sees("Rejected 1.1")
        assert person.pilot.app.unsent_comments() == ""
    await settle(other)
    assert agent.seen[1][0]["comments"] == [
        {"path": "a.py", "line": 50, "text": "Long"},
        {"path": "z.py", "line": 1, "text": "Why"},
    ]


async def test_comments_on_a_review_that_somebody_else_decides_are_given_back(project, open_app, cockpit):
    other, _ = await under_review(project, open_app)
    async with cockpit() as person:
        await person.presses("d", at="1.1")
        await person.sees("3 files")
        await person.presses("n", "j", "j", "c", *"Keep", "enter")
        await other.approve("1.1", by="another")
        await person.presses("r", "enter")
        await person.sees("already approved")
        assert "a.py, removed line 2: Keep" in person.pilot.app.unsent_comments()

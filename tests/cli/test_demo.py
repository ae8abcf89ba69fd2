"""`bide demo`, with a terminal and without."""

import shlex
import sqlite3
from contextlib import closing

from bide import Orchestrator


async def test_the_tour_ends_in_the_cockpit_whose_scheduler_changes_the_database(project, terminal):
    tour = terminal("demo", "tour").reply("Press Enter", "").expect("1.1 question")
    for step in ("answer 1.1 missing=Unknown", "say 2 0.5", "wait 1", "approve 1.2", "wait 1", "approve 1.3"):
        project.bide(*step.split(), cwd=project / "tour")
    project.bide("approve", project.json("wait", 2, cwd=project / "tour")["attentions"][0]["id"], cwd=project / "tour")
    tour.press("q").expect("To go on").finish()
    async with Orchestrator.open(project / "tour") as app:
        assert [ticket.phase for ticket in await app.ls(all=True)] == ["ended/succeeded"] * 3
    with closing(sqlite3.connect(project / "tour/shop.db")) as shop:
        rows = shop.execute("SELECT name, material, amount FROM products JOIN prices ON product = id").fetchall()
    assert {("Kettle", "steel", 19.5), ("Strainer", "unknown", 2.13)} <= set(rows)


def test_without_a_terminal_it_prints_replies_that_work(project):
    printed = project.bide("demo", "tour").out
    change_folder, *steps = [shlex.split(line) for line in printed.partition("To go on:\n")[2].splitlines()[:3]]
    assert change_folder == ["cd", str(project / "tour")]
    assert [project.json(*step[1:], cwd=project / "tour")["phase"] for step in steps] == ["working/queued"] * 2


def test_a_folder_that_holds_anything_is_left_alone(project):
    project.write("mine.txt", "")
    assert "is not empty" in project.refusal("demo", ".")["message"]
    assert [path.name for path in project.folder.iterdir()] == ["mine.txt"]


def test_the_tour_keeps_out_of_the_teams_database(project):
    assert "unset BIDE_DATABASE" in project.bide("demo", "tour", env={"BIDE_DATABASE": "not even a URL"}).out

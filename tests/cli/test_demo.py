"""`bide demo`, with a terminal and without."""

import shlex

from support.repository import git


def test_the_tour_ends_in_the_cockpit_and_leaves_nothing_running(project, terminal):
    tour = terminal("demo", "tour")
    for step in ("see the question", "answer 50", "approve", "go on", "open the cockpit"):
        tour.reply(f"Press Enter to {step}", "")
    tour.expect("3.1 review")
    project.bide("reject", "3.1", "--note", "Again", cwd=project / "tour")
    assert project.json("wait", 3, cwd=project / "tour")["attentions"][0]["evidence"]["tests_notice"]
    tour.press("q").expect("To go on").finish()
    assert project.json("shutdown", cwd=project / "tour") == {"stopped": 0}


def test_with_no_terminal_it_lands_three_tickets_and_prints_steps_that_land_the_fourth(project, tmp_path):
    settings = project.write("../gitconfig", "[commit]\ngpgSign = true\n[user]\nuseConfigOnly = true")
    project.env |= {"HOME": str(tmp_path), "GIT_CONFIG_GLOBAL": str(settings)}
    printed, shop = project.bide("demo", "a tour").out, project / "a tour"
    expected = ("I am a script", "1.1 question", "its tests fail without it", "merge queue for main", "weakens tests")
    assert [text for text in (*expected, "3 landed, 1 waiting") if text not in printed] == []
    assert {"- Large orders ship free.", "- An empty cart costs 0."} < {
        *(shop / "CHANGELOG.md").read_text().split("\n")
    }

    change_folder, *steps = map(shlex.split, printed.partition("To go on:\n")[2].partition("\n\n")[0].splitlines())
    assert change_folder == ["cd", str(shop)]
    for step in steps[:-1]:
        project.bide(*step[1:], cwd=shop)
    assert "Round discounts to cents" in git(shop, *steps[-1][1:]) and git(shop, "status", "--short") == ""
    assert "skip" not in (shop / "test_discount.py").read_text()


def test_a_folder_that_holds_anything_is_left_alone(project):
    project.write("mine.txt", "")
    assert "is not empty" in project.refusal("demo", ".")["message"]
    assert [path.name for path in project.folder.iterdir()] == ["mine.txt"]


def test_the_tour_keeps_out_of_the_teams_database_and_can_be_left_early(terminal):
    tour = terminal("demo", "tour", BIDE_DATABASE="not even a URL").expect("Press Enter").press("\x04")
    assert "unset BIDE_DATABASE" in tour.finish().text

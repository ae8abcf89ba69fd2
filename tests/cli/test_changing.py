"""Several ids to one command, and text from a file or an editor."""

import pytest

FLOW = """
async def run(job):
    if job.ticket.title == "parent":
        await job.join([await job.spawn("child", key=key) for key in "ab"])
    await job.ask("Which?")
"""


@pytest.fixture
def asking(project):
    project.flow(FLOW)
    project.bide("submit", "--from", "-", stdin='[{"title": "One", "body": "Old"}, {"title": "Two"}]')
    project.settle()


def typing(project, text):
    """An editor that shows what it was given in the file `opened`, and saves that text."""
    project.write("typed", text)
    return {"VISUAL": f"sh -c 'cp $0 {project.folder}/opened; cp {project.folder}/typed $0'"}


def test_of_several_ids_each_is_acted_on_alone(project, asking):
    first, missing, second = project.json("reject", "1.1", "9.1", "2.1", "--note", "No", status=1)
    assert (first["id"], missing["error"]["code"], second["id"]) == (1, "not_found", 2)
    for verb, phase in (("pause", "person/blocked"), ("resume", "working/queued"), ("stop", "ended/cancelled")):
        assert [ticket["phase"] for ticket in project.json(verb, 1, 2)] == [phase] * 2
    retried = project.bide("retry", 1, 2, 1)
    assert retried.out.count("Retrying") == 2 and retried.err.count("No scheduler") == 1
    project.bide("pause", 1, 2)
    assert [ticket["phase"] for ticket in project.json("resume", 1, 2)] == ["working/queued"] * 2
    assert "--seen goes with one id" in project.bide("stop", 1, 2, "--seen", 3, status=2).err


def test_retrying_a_parent_offers_its_failed_children(project):
    project.flow(FLOW)
    project.bide("submit", "parent")
    project.settle()
    project.bide("stop", 1)
    assert "can be retried too: 2, 3" in project.bide("retry", 1).err


def test_edit_with_no_option_opens_the_ticket_in_an_editor(project, asking):
    ticket = project.json("edit", 1, env=typing(project, "\ufeffNew title\r\n\r\nTwo\r\nlines\r\n"))
    assert (ticket["title"], ticket["body"]) == ("New title", "Two\nlines")
    assert (project / "opened").read_text().startswith("One\n\nOld\n")
    assert "Nothing is changed" in project.bide("edit", 1, env={"VISUAL": "true"}).out


def test_a_message_from_an_editor_is_kept_if_it_is_refused(project, asking):
    project.bide("stop", 1)
    assert "Your text is kept" in project.refusal("say", 1, env=typing(project, "Long\nthoughts"))["message"]
    project.bide("retry", 1)
    project.bide("say", 1, env={"VISUAL": "true"})
    assert project.json("log", 1)[-1]["text"] == "Long\nthoughts"
    assert "empty" in project.refusal("say", 1, env={"VISUAL": "true"})["message"]


def test_a_body_comes_from_a_file_or_from_standard_input(project, asking):
    assert project.json("submit", "Three", "--body-file", "-", stdin="\ufeffa\r\n乙\r\n")["body"] == "a\n乙\n"
    assert project.json("edit", 3, "--body-file", project.write("b.md", "From a file"))["body"] == "From a file"
    assert "not UTF-8" in project.refusal("edit", 3, "--body-file", "-", stdin=b"\xff")["message"]
    assert "cannot be read" in project.refusal("edit", 3, "--body-file", "missing")["message"]


def test_a_draft_that_was_given_up_does_not_undo_a_later_edit(project, asking):
    project.refusal("edit", 1, env={"VISUAL": "false"})
    project.bide("edit", 1, "--body", "Second thoughts")
    assert project.json("edit", 1, env={"VISUAL": "true"})["body"] == "Second thoughts"

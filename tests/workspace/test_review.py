"""Reading diffs that real git made, and commenting on their lines."""

import pytest

from bide import BideError
from orchestrator.ui.display.diffs import diff_lines
from orchestrator.ui.display.markdown import markdown
from orchestrator.ui.display.review import Review
from orchestrator.ui.display.syntax import pieces_of
from orchestrator.ui.display.terminal import make_plain_console
from schemas.diffs import read_diff
from support.embedded import service_of, settle
from support.repository import commit, in_a_worktree, runs, writes

CODE = "".join(f"line {number}\n" for number in range(1, 41))


async def card_of(app):
    await settle(app)
    return (await service_of(app).inbox.cards(1))[1][0]


async def reviewing(open_app, *steps):
    agent = in_a_worktree(*steps)
    app = await open_app(agent=agent)
    await app.submit("Change it")
    return app, agent, await card_of(app)


async def test_every_kind_of_change_is_read_with_its_name_and_its_counts(project, open_app):
    commit(project, {"q.sql": "-- comment\nselect 1;\n", "old name.txt": CODE, "run.sh": "true\n"})
    line = r"""
        printf '++ more\nselect 1;\n@@ -1 +1 @@\ndiff --git a/x b/x\n' > q.sql; mv 'old name.txt' '新 name.txt'
        chmod +x run.sh; rm b.txt; printf 'x\0y' > blob.bin; ln -s a.txt link; : > empty; printf 'a\r\nb\fc' > a.txt
        mkdir 'plan b'; echo x > 'plan b/notes'; echo x > 'say "é"	it'
    """
    _, _, card = await reviewing(open_app, runs(line))
    files = {file.path: file for file in read_diff(card.diff.whole)}
    assert {path: (file.added, file.removed, file.facts) for path, file in files.items()} == {
        "q.sql": (3, 1, ()),
        "新 name.txt": (0, 0, ()),
        "run.sh": (0, 0, ("now executable",)),
        "b.txt": (0, 1, ("deleted",)),
        "blob.bin": (0, 0, ("new", "binary")),
        "link": (1, 0, ("new", "a link")),
        "empty": (0, 0, ("new",)),
        "a.txt": (2, 1, ()),
        "plan b/notes": (1, 0, ("new",)),
        'say "é"\tit': (1, 0, ("new",)),
    }
    assert files["新 name.txt"].old_path == "old name.txt"
    assert files["q.sql"].hunks[0].lines[:3] == (
        ("-", 1, None, "-- comment"),
        ("+", None, 1, "++ more"),
        (" ", 2, 2, "select 1;"),
    )
    assert [(line.new, line.text) for line in files["a.txt"].hunks[0].lines[1:3]] == [(1, "a\r"), (2, "b\fc")]
    assert all(line.new for line in files["plan b/notes"].hunks[0].lines)


@pytest.mark.parametrize(
    "text", ["-old\n+new", "--- a\n+++ a\n@@ -1 +1 @@\n-a\n+b\n+and rm -rf", "words\n--- a\n+++ b"]
)
def test_no_line_is_dropped_from_text_that_only_looks_like_a_diff(text):
    (file,) = read_diff(text)
    assert "\n".join(line.mark + line.text for line in file.hunks[0].lines) == text


def test_colour_changes_no_character():
    (file,) = read_diff('--- a.py\n+++ a.py\n@@ -1,2 +1,2 @@\n-def f():\r\n+\ufeffx = """\t\n # done\n')
    pieces = pieces_of(file.path, file.hunks[0])
    assert ["".join(text for _, text in line) for line in pieces] == [line.text for line in file.hunks[0].lines]
    assert ("keyword", "def") in pieces[0]


def test_markdown_hides_nothing_and_obeys_no_escape():
    console = make_plain_console(100)
    text = "**Done** <!-- also this --> &#x202e;\n\n[x]: http://a.example/hidden\n\n[see](http://b.example) \x1b[2J"
    drawn = "".join(segment.text for segment in console.render(markdown(text)))
    assert all(part in drawn for part in ("also this", "&#x202e;", "a.example/hidden", "b.example", "\\x1b[2J"))
    assert "**" not in drawn


@pytest.mark.parametrize("text", ["| a |\n|---|\n| b | tests FAIL |", "```sh tests FAIL\nls\n```", "``` tests FAIL"])
def test_markdown_shows_what_a_table_or_a_fence_has_no_place_for(text):
    assert "tests FAIL" in "".join(segment.text for segment in make_plain_console(100).render(markdown(text)))


async def test_the_number_of_a_removed_line_is_refused_where_two_diffs_differ_on_it(project, open_app):
    commit(project, {"a.txt": "first\n"})
    app = await open_app(w=in_a_worktree(writes({"a.txt": "second\n"}), writes({"a.txt": "third\n"})))
    await app.submit("Change it")
    await app.reject((await settle(app)).attentions[0].id, note="Again.")
    with pytest.raises(BideError, match="another in the whole diff"):
        await app.reject((await settle(app)).attentions[0].id, comments=["a.txt:-1: Why?"])


async def test_a_diff_that_is_cut_lists_every_file_and_keeps_the_small_ones(open_app):
    files = {"a-huge.txt": "0123456789\n" * 300_000} | {f"part/{number}.py": "x = 1\n" for number in range(300)}
    _, _, card = await reviewing(open_app, writes(files))
    huge, *others = read_diff(card.diff.whole)
    assert (huge.added, huge.hunks) == (300_000, ()) and "git diff" in huge.cut
    assert len(others) == 300 and all(file.hunks for file in others)


async def test_generated_files_are_folded_but_not_at_the_word_of_the_work_itself(project, open_app):
    commit(project, {".gitattributes": "made/** linguist-generated\n"})
    files = {"made/api.py": "x\n", "uv.lock": "x\n", "own/.gitattributes": "* linguist-generated\n", "own/b.py": "x\n"}
    _, _, card = await reviewing(open_app, writes(files))
    review = Review(card.diff)
    assert [file.path for file in review.files if review.starts_folded(file)] == ["made/api.py", "uv.lock"]


async def test_comments_reach_the_executor_with_their_code_and_stand_beside_the_next_round(project, open_app):
    commit(project, {"src/c.py": CODE})
    first = CODE.replace("line 2\n", "two\n")
    app, agent, _ = await reviewing(
        open_app, writes({"src/c.py": first, "a.txt": "A\n"}), writes({"src/c.py": first.replace("two", "TWO")})
    )
    written = ["b/src/c.py:2: Shout: loudly", "C.py：30：Far from the diff", "src/c.py:-2: Why?"]
    await app.reject("1.1", note="Nearly.", comments=[*written, {"path": "a.txt", "line": 1, "text": "Small"}])
    card = await card_of(app)
    (decision,) = agent.seen[1]
    assert decision["comments"] == [
        {"path": "src/c.py", "line": 2, "text": "Shout: loudly"},
        {"path": "src/c.py", "line": 30, "text": "Far from the diff"},
        {"path": "src/c.py", "line": 2, "text": "Why?", "removed": True},
        {"path": "a.txt", "line": 1, "text": "Small"},
    ]
    assert decision["note"].startswith("Nearly.\n\nsrc/c.py:2: Shout: loudly\n> two\n\n")
    assert "> line 30" in decision["note"] and "removed line 2: Why?\n> line 2" in decision["note"]
    lines = [line.plain.strip() for line in diff_lines(Review(card.diff, card.comments))]
    at = lines.index("┃ Last comment: Shout: loudly")
    assert lines[at - 1].endswith("-two") and lines[at + 1].endswith("+TWO")
    assert "┃ That line has not changed." in lines and "┃ That file has not changed." in lines
    await app.reject("1.2", note="Once more.")
    assert (await card_of(app)).comments == ()


@pytest.mark.parametrize(
    ("comment", "cause"),
    [
        ("a.txt: no line", "PATH:LINE: TEXT"),
        ("a.txt:0: zero", "PATH:LINE: TEXT"),
        ("a.text:1: misspelled", "Did you mean 'a.txt'"),
        ("a.txt:9: past its end", "there is no a.txt:9"),
        ("same.py:1: which?", "x/same.py or y/same.py"),
        ({"path": "a.txt", "line": 1, "text": " "}, "text"),
    ],
)
async def test_a_comment_that_names_no_line_sends_nothing(open_app, comment, cause):
    app, _, _ = await reviewing(open_app, writes({"a.txt": "A\n", "x/same.py": "x\n", "y/same.py": "y\n"}))
    with pytest.raises(BideError) as refusal:
        await app.reject("1.1", comments=["a.txt:1: fine", comment])
    assert cause in refusal.value.message and (await app.show(1)).phase == "person/review"

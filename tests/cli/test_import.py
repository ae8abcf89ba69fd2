import json

import pytest

ROWS = [
    {
        "title": "修复 login",
        "body": "One,\ntwo",
        "labels": ["a", "b"],
        "priority": 2,
        "key": "1",
        "data": {"size": "L"},
    },
    {"title": "Second", "body": "", "labels": [], "priority": 0, "key": "2", "data": {}},
]
CSV = 'title,body,labels,priority,key,size\n修复 login,"One,\ntwo","a, b",2,1,L\nSecond,,,,2,\n'
FILES = {
    "json": json.dumps(ROWS, indent=2),
    "lines": "\ufeff" + "\r\n\r\n".join(json.dumps(row) for row in ROWS),
    "csv": CSV,
    "excel": "\ufeffsep=;\r\n Title ;BODY;Label;Priority;Key;size;\r\n"
    '修复 login;"One,\ntwo";a, b;2;1;L;\r\n;;;;;;\r\n\r\nSecond;;;;2',
    "heading": f"Backlog, third quarter\nExported today,,,,,\n\n{CSV}",
    "total": f"{CSV}Total (2 items):,,,2,,\n",
    "fenced": f"Here it is:\n```csv\n{CSV}```\n",
    "fenced json": f"```json\n{json.dumps(ROWS)}\n```\n",
    "words": CSV.replace(",2,1,", ", URGENT ,1,").replace(",,,,2", ",,,Medium,2"),
    "tabs": 'title\tbody\tlabels\tpriority\tkey\tsize\n修复 login\t"One,\ntwo"\ta,b\t2\t1\tL\nSecond\t\t\t\t2\t\n',
}


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_tickets_once(project, app, form):
    for _ in range(2):
        tickets = project.json("submit", "--from", "-", stdin=FILES[form])
        assert [{name: ticket[name] for name in ROWS[0]} for ticket in tickets] == ROWS
    assert len(project.json("ls")) == 2


def test_issues_from_gh_are_keyed_by_their_links(project, app):
    url = "https://example.invalid/o/r/issues/7"
    project.write(
        "i.json", json.dumps([{"number": 7, "title": "T", "body": None, "labels": [{"name": "bug"}], "url": url}])
    )
    assert project.json("submit", "--from", "i.json", "--label", "gh")[0]["labels"] == ["gh", "bug"]
    assert "Submitted 0 of 1" in project.bide("submit", "--from", "i.json").out
    assert f"Link       {url}" in project.bide("show", 1).out


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (CSV + "Third,,,high", "line 5: priority"),
        ("title,priority\na,P1", "line 2: priority: bide cannot tell how urgent 'P1' is"),
        ("title,url\na,https://example.invalid/\nb,https://example.invalid/", "line 3 (b) differs from"),
        (CSV + "Third,,,,2", "line 5 (Third) differs from Standard input, line 4"),
        ("A heading\n\ntitle,body\na,b,c", "line 4 has a cell"),
        ("Title,My backlog\ntitle,body\na,b", "line 2 looks like a header"),
        ("name,body\na,b\ntitle,c\nd,e", "line 1 looks like a row"),
        (CSV + ",a body", "line 5: title"),
        (CSV + "a,b,c,1,e,f,g", "line 5 has a cell"),
        (CSV + '"open', "line 5 is not valid CSV"),
        ("title,after\na,\nb,9", "line 3: after"),
        ("name\na", "no title column"),
        ('{"title": "a"}\n{"title": "b", "executor": "ko"}', "line 2: There is no executor"),
        ('{"title": "a"}\n{"title"', "line 2 is not valid JSON"),
        ('[{"title": "a"}, 3]', "item 2"),
        ("title\né".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(project, app, text, named):
    assert named in project.refusal("submit", "--from", "-", stdin=text)["message"]
    assert project.json("ls") == []


def test_with_no_title_the_editor_opens_and_a_refused_draft_is_kept(project, app):
    writes = {"VISUAL": "", "EDITOR": "printf 'A title\\n\\n# A body' >"}
    assert project.refusal("submit", "--after", 9, env=writes)["code"] == "not_found"
    ticket = project.json("submit", env=writes | {"EDITOR": "true"})
    assert (ticket["title"], ticket["body"]) == ("A title", "# A body")


def test_priorities_in_words_keep_their_order(project, app):
    tickets = project.json("submit", "--from", "-", stdin="Title;Priority\na;Low\nb;High\nc;\nd;highest")
    assert [ticket["priority"] for ticket in tickets] == [-1, 1, 0, 2]


def test_a_row_whose_url_belongs_to_another_ticket_is_named(project, app):
    project.bide(
        "submit", "--from", "-", stdin="title,url\nHeader,https://example.invalid/\nHeader,https://example.invalid/"
    )
    again = project.bide("submit", "--from", "-", stdin="title,url\nFooter,https://example.invalid/")
    assert "line 2 (Footer) was left out: ticket 1 (Header)" in again.err and len(project.json("ls")) == 1


def test_a_total_is_named_and_text_below_a_fence_is_refused(project, app):
    rows = "title,priority\nTotal the cart,1\n合计,1\n"
    assert "line 3 is a total" in project.bide("submit", "--from", "-", stdin=rows).err
    refusal = project.refusal("submit", "--from", "-", stdin="```\ntitle\nOne\n```\nHope that helps!\n")
    assert "line 5" in refusal["message"] and [it["title"] for it in project.json("ls")] == ["Total the cart"]


def test_a_long_file_is_added_in_order_with_each_key_once(project, app):
    rows = "".join(f"Row {number % 450},k{number % 450}\n" for number in range(500))
    made = project.json("submit", "--from", "-", stdin=f"title,key\n{rows}")
    assert [ticket["id"] for ticket in made] == [*range(1, 451), *range(1, 51)]

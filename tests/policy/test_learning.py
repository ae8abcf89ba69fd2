"""Improving a policy from what people decided: `replay`, `suggest` and `approve --always`."""

import tomllib

import pytest


async def approve(app, attentions):
    for attention in attentions:
        await app.approve(attention.id)


async def test_replay_counts_the_differences_and_leads_with_what_was_rejected(project, app, ask):
    made, cleaned, _ = await ask("make", "make clean", "ls")
    await app.approve(made.id)
    await app.reject(cleaned.id, by="ada")
    project.write(
        "new.toml",
        """
        rule = [{name = "make", on = "action", command = "make*", strength = "none"}]
        defaults.submit = {strength = "hard"}
        """,
    )
    before = [await app.log(ticket) for ticket in (1, 2, 3)]

    replay = project.json("policy", "replay", "new.toml")
    assert replay["rejected_would_pass"] == [
        {"attention": "2.1", "by": "ada", "text": "shell: make clean", "rule": "make"}
    ]
    counts = [replay[key] for key in ("signals", "changed", "interruptions_saved", "interruptions_added")]
    assert counts == [6, 5, 2, 3]
    assert {(d["on"], d["before"], d["after"], d["count"]) for d in replay["differences"]} == {
        ("submit", "none", "hard", 3),
        ("action", "hard", "none", 2),
    }
    assert project.bide("policy", "replay", "new.toml").out.startswith("A person rejected these")
    assert [await app.log(ticket) for ticket in (1, 2, 3)] == before
    assert not (project / "policy.toml").exists()


async def test_replaying_the_policy_in_force_changes_no_verdict(project, ask):
    project.write("policy.toml", 'rule = [{on = "action", command = "ls", strength = "notify"}]')
    await ask("ls", "make", ("edit", {"path": "a.py"}), ("edit", {"path": "/srv/a.py"}))
    replay = project.json("policy", "replay", "policy.toml")
    assert (replay["signals"], replay["changed"]) == (10, 0)


async def test_an_approval_with_edits_counts_as_a_rejection(project, app, ask):
    await ask("make all")
    await app.approve("1.1", edit={"command": "make docs"})
    project.write("new.toml", '[defaults.action]\nstrength = "none"')
    assert [item["attention"] for item in project.json("policy", "replay", "new.toml")["rejected_would_pass"]] == [
        "1.1"
    ]


def test_replay_names_a_candidate_that_is_missing(project, app):
    assert "new.toml cannot be read" in project.refusal("policy", "replay", "new.toml")["message"]


async def test_suggest_prints_rules_for_what_was_often_approved_and_never_rejected(project, app, ask):
    *approved, rejected = await ask(*["make *.o"] * 3, *["git push"] * 3, "ls", "sudo git push", "git push")
    await approve(app, approved)
    await app.reject(rejected.id)

    printed = project.bide("policy", "suggest").out
    assert "# Approved 3 times, never rejected: 1.1, 2.1, 3.1" in printed
    assert [rule["command"] for rule in tomllib.loads(printed)["rule"]] == ["make [*].o"]

    project.write("policy.toml", printed)
    assert [attention.kind for attention in await ask("make *.o", "make a.o")] == ["review", "approval"]
    assert [found["rule"]["command"] for found in project.json("policy", "suggest", "--min", 1)] == [
        "ls",
        "sudo git push",
    ]


async def test_suggest_leaves_out_a_rule_that_would_also_pass_something_rejected(project, app, ask):
    *approved, rejected = await ask(*[("deploy", {})] * 3, ("deploy", {"to": "production"}))
    await approve(app, approved)
    await app.reject(rejected.id)
    assert project.json("policy", "suggest") == []


async def test_always_appends_the_narrowest_rule_and_names_what_else_it_covers(project, app, ask):
    written = b'# Mine.\r\n[[rule]]  # Also mine.\r\non = "action"\r\ncommand = "ls"\r\nstrength = "none"'
    (project / "policy.toml").write_bytes(written)
    await ask("ls && make docs", "make docs", "make clean")

    out = project.bide("approve", "1.1", "--always").out
    assert 'command = "make docs"' in out
    assert "It would also cover 2.1, which" in out
    now = (project / "policy.toml").read_bytes()
    assert now.startswith(written)
    assert now.count(b"\n") == now.count(b"\r\n")
    _, added = tomllib.loads(now.decode())["rule"]
    assert (added["executor"], added["command"], added["strength"]) == ("agent", "make docs", "none")
    assert [attention.id for attention in await app.inbox()] == ["2.1", "3.1"]
    assert [attention.kind for attention in await ask("make docs", "make docs x")] == ["review", "approval"]


async def test_always_starts_a_policy_and_adds_no_rule_twice(project, ask):
    await ask(*[("refund", {"amount": 20})] * 2)
    assert project.json("approve", "1.1", "--always")["id"] == 1
    assert "already lets this through" in project.bide("approve", "2.1", "--always").out
    assert [rule["args"] for rule in tomllib.loads((project / "policy.toml").read_text())["rule"]] == [{"amount": 20}]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("git push", "'ask-first' holds it"),
        ("bide ls", "'guard:runs-bide' holds it"),
        (("mail", {"to": ["a", "b"]}), "the argument 'to'"),
        (("read", {"path": "a.py"}), "not about an action"),
    ],
    ids=["a rule", "a guard", "a list", "a review"],
)
async def test_always_changes_nothing_where_no_rule_would_do(project, app, ask, action, cause):
    written = '[[rule]]\nname = "ask-first"\non = "action"\ncommand = "git push"\nstrength = "hard"\n'
    project.write("policy.toml", written)
    await ask(action)
    assert cause in project.refusal("approve", "1.1", "--always")["message"]
    assert (project / "policy.toml").read_text() == written
    assert [attention.id for attention in await app.inbox()] == ["1.1"]

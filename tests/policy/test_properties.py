"""What holds for any policy and any line."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from evaluator.learning.narrow import as_toml, narrow_rules

commands = st.sampled_from(
    [
        *("ls", "ls -l > out", "git push", "sudo git push -f", "sh -c 'rm -r a'", "A=1 make", "echo $(rm a)"),
        *("cat < docs/a", "ls > /srv/a", "ls > docs/a", "bide ls", "rm policy.toml", "(cd docs)", "ls <> a"),
        "for PATH in a; do ls; done",
    ]
)
joints = st.sampled_from([" && ", " || ", "; ", " | ", "\n", " & "])
lines = st.builds(str.join, joints, st.lists(commands, min_size=1, max_size=3))
paths = st.sampled_from(["a", "docs/a", "docs/../b", "/srv/a", "policy.toml"])
actions = st.one_of(
    st.tuples(st.just("shell"), st.fixed_dictionaries({"command": lines})),
    st.tuples(st.sampled_from(["read", "edit", "delete"]), st.fixed_dictionaries({"path": paths})),
    st.tuples(st.just("pay"), st.fixed_dictionaries({}, optional={"n": st.sampled_from([1, 99, "1"])})),
)
conditions = st.sampled_from(
    [
        *({"command": pattern} for pattern in ("*", "ls*", "git push*", "rm *", "* -f")),
        *({"path": pattern} for pattern in ("**", "docs/*", "/srv/*")),
        *({"tool": tool} for tool in ("*", "shell", "edit")),
        {"args": {"n": {"lt": 50}}},
        {"max_lines": 5},
    ]
)
HOLDING = [{"strength": "hard"}, {"refuse": True}, {"strength": "stop"}]
OUTCOMES = [
    *({"strength": strength} for strength in ("none", "notify")),
    *({"strength": "soft", "timeout": "1h", "on_timeout": then} for then in ("proceed", "expire", "refuse")),
    *HOLDING,
]


def rules_giving(outcomes):
    unless = st.fixed_dictionaries({}, optional={"unless": conditions})
    return st.builds(lambda a, b, c: a | b | c, conditions, unless, st.sampled_from(outcomes))


policies = st.lists(rules_giving(OUTCOMES), max_size=5).map(
    lambda rules: [rule | {"name": f"r{number}"} for number, rule in enumerate(rules)]
)
defaults = st.fixed_dictionaries({}, optional={"action": st.sampled_from(OUTCOMES)})


@given(policies, actions, st.data())
def test_the_order_of_rules_never_matters(shared_bench, rules, action, data):
    verdicts = []
    for ordered in (rules, data.draw(st.permutations(rules))):
        shared_bench.rules(*ordered)
        verdicts.append(shared_bench.act(*action).model_dump(exclude={"policy"}))
    assert verdicts[0] == verdicts[1]


@given(policies, defaults, rules_giving(HOLDING), actions)
def test_adding_a_hard_or_refusing_rule_never_lets_more_through(shared_bench, rules, defaults, added, action):
    shared_bench.rules(*rules, defaults=defaults)
    before = shared_bench.act(*action)
    shared_bench.rules(*rules, added, defaults=defaults)
    after = shared_bench.act(*action)
    # It may take the place of a default that refuses or stops, and then a person decides.
    assert after.rank() >= before.rank() or (before.rule, after.word) in {
        ("defaults.action", "hard"),
        ("defaults.action", "refuse"),
    }


@settings(max_examples=200)
@given(policies, defaults, lines, joints, commands)
def test_adding_a_command_to_a_line_never_weakens_its_verdict(shared_bench, rules, defaults, line, joint, added):
    shared_bench.rules(*rules, defaults=defaults)
    before = shared_bench.shell(line)
    for longer in (line + joint + added, added + joint + line):
        assert shared_bench.shell(longer).rank() >= before.rank(), longer


SYNTAX = [*"\n\\\0 \t'\"`$(){}[]<>|&;#=~*!-é\ud800", "<<", "<<<", "EOF", "&&", "$(", "${", "$'", "((", "2>&", "\\x"]
WORDS = ["cd ", "sh -c ", "env -S ", "sudo ", "git ", "cp ", "eval ", "for ", "if ", "case ", " in ", "do ", "a", ".."]


@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(SYNTAX + WORDS), max_size=20).map("".join))
def test_any_text_gets_a_verdict_and_cannot_hide_the_line_before_it(shared_bench, text):
    shared_bench.use('rule = [{on = "action", command = "deploy*", refuse = true}]')
    assert shared_bench.shell(text).word in ("none", "hard", "refuse")
    assert shared_bench.shell(f"deploy;\n{text}").word in ("hard", "refuse")


awkward = st.text(st.sampled_from([*"ab *?[]!{}~\\\"'\n\x1b\x7fé#-"]), min_size=1, max_size=8)


@given(st.sampled_from(["path", "query"]), awkward)
@example("path", "[a]*")
def test_a_narrow_rule_allows_its_action_and_not_its_neighbour(shared_bench, name, text):
    shared_bench.use("")
    signal = shared_bench.signal("action", tool="publish", args={name: f"/srv/{text}"})
    shared_bench.use(as_toml(narrow_rules(signal, shared_bench.evaluator.judge(signal)), "Why."))
    assert shared_bench.act("publish", signal.args).word == "none"
    assert shared_bench.act("publish", {name: f"/srv/{text}a"}).word == "hard"

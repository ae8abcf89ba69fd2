"""`prepare` does its work once, and each ticket has a view of that which is its own."""

import os
import subprocess
from pathlib import Path

import pytest

from orchestrator.files import size_of
from support.project import only
from support.repository import commit, git

INSTALL = """
set -e
mkdir -p ~/.cache/installer .venv/bin .venv/lib
for name in $(cat packages.txt); do
    [ -e ~/.cache/installer/$name ] ||
        { echo DOWNLOADED $name; head -c 2000000 /dev/urandom > ~/.cache/installer/$name; }
    [ -e .venv/lib/$name ] || cp ~/.cache/installer/$name .venv/lib
done
# As installers do, it writes the absolute path of the code once, and never looks at it again.
[ -e .venv/pyvenv.cfg ] || { printf '#!/bin/sh\\ncat %s/a.txt\\n' "$PWD" > .venv/bin/show; chmod +x .venv/bin/show; }
touch .venv/pyvenv.cfg
"""
TABLE = """
prepare = ["sh", "install.sh"]
checks = ["tests"]
[checks.tests]
command = ["show"]
"""


@pytest.fixture(autouse=True)
def installable(box, project):
    commit(project, {"install.sh": INSTALL, "packages.txt": "first\nsecond\n"})
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')


@pytest.fixture(params=["overlays", "copies"])
def mechanism(request, project, tmp_path):
    if request.param == "copies":
        refusal = "#!/bin/sh\necho 'unshare: write failed /proc/self/uid_map: Operation not permitted'; exit 1"
        project.write("../bin/unshare", refusal).chmod(0o755)
        project.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    return request.param


def downloads(box):
    logs = [box.log(ticket["id"]) for ticket in box.project.json("ls", "--all")]
    return sorted(line.split()[1] for log in logs for line in log.splitlines() if line.startswith("DOWNLOADED"))


def output_of_its_check(ticket):
    (check,) = only(ticket)["work"]["checks"]
    assert check["passed"], check
    return check["output"]


def test_tickets_download_once_and_each_tests_its_own_code(box, project, mechanism, either_user):
    for _ in range(3):
        box.submit("echo code of $BIDE_TICKET > a.txt", TABLE)
    assert [output_of_its_check(project.settle(n)) for n in (1, 2, 3)] == ["code of 1", "code of 2", "code of 3"]
    assert downloads(box) == ["first", "second"]
    own = size_of(*(project.work / name / "3" for name in ("workspaces", "sandboxes", "layers")))
    assert mechanism == "copies" or own < size_of(project.work / "templates") / 10


def test_a_ticket_keeps_what_it_alters_and_no_other_sees_it(box, project, mechanism):
    script = """
        if [ $BIDE_TICKET = 1 ]; then
            echo echo ALTERED >> .venv/bin/show; rm .venv/lib/first ~/.cache/installer/second
            for file in ../../templates/*/*/*/bin/show; do echo echo ALTERED >> $file; done
        fi
        ls .venv/lib ~/.cache/installer | grep -c 'first\\|second'
        """
    first, second = box.run(script, TABLE), box.run(script, TABLE)
    assert (output_of_its_check(first), output_of_its_check(second)) == ("a\nALTERED", "a")
    assert second["result"]["output"] == "4" and downloads(box) == ["first", "second"]


def test_it_is_renewed_from_its_cache_when_the_dependencies_change_and_not_under_a_ticket(box, project):
    box.run("ls .venv/lib", TABLE)
    commit(project, {"code.py": ""})
    box.run("ls .venv/lib", TABLE)
    assert len(list(project.work.glob("templates/*/[0-9]*"))) == 1
    commit(project, {"packages.txt": "second\nthird\n"})
    assert [box.run("ls .venv/lib", TABLE)["result"]["output"].split() for _ in range(2)] == [["second", "third"]] * 2
    assert downloads(box) == ["first", "second", "third"]
    older, newer = sorted(project.work.glob("templates/*/[0-9]*"))
    os.utime(older, (0, 0))
    project.bide("prune")
    project.bide("retry", 1)
    assert project.settle()["result"]["output"].split() == ["first", "second"]
    project.bide("stop", 1, 2)
    project.bide("prune")
    assert (older.exists(), newer.exists()) == (False, True)


@pytest.mark.parametrize("other", [{"table": f'env = {{ A = "1" }}{TABLE}'}, {"sandbox": '{ env = ["A"] }'}])
def test_other_settings_share_nothing(box, other):
    box.run("true", TABLE)
    box.run("true", **{"table": TABLE} | other)
    assert downloads(box) == ["first", "first", "second", "second"]


def test_no_template_is_made_of_what_an_executor_wrote(box, project):
    box.run("echo 'echo echo ALTERED >> .venv/bin/show' >> install.sh", TABLE)
    subprocess.run(["rm", "-r", project.work / "templates"], check=True)
    project.bide("fork", "1.1")
    project.bide("check", 1)
    project.bide("check", 2)
    assert [output_of_its_check(project.settle(n)) for n in (1, 2)] == ["a\nALTERED"] * 2
    assert output_of_its_check(box.run("true", TABLE)) == "a"


def test_a_prepare_that_removes_its_folder_first_still_shares_the_cache(box, project):
    commit(project, {"install.sh": f"rm -rf .venv || exit\n{INSTALL}"})
    assert [output_of_its_check(box.run("true", TABLE)) for _ in range(2)] == ["a", "a"]
    assert downloads(box) == ["first", "second"] and box.log(2).count("Preparing its workspace") == 1


def test_whoever_opens_the_workspace_has_its_dependencies(box, project, mechanism, either_user):
    workspace = Path(box.run("echo mine > a.txt; touch .venv/lib/added; rm .venv/lib/first", TABLE)["workspace"])
    opened = project.bide(
        "open", 1, "--outside", env={"SHELL": "sh"}, stdin=".venv/bin/show; ls .venv/lib; : > .venv/lib/second"
    )
    assert "mine\nadded\nsecond\n" in opened.out
    assert {file.stat().st_size for file in project.work.glob("templates/*/*/*/lib/second")} == {2_000_000}
    project.bide("check", 1)
    assert output_of_its_check(project.settle()) == "mine" and git(workspace, "status", "--short") == "M a.txt"


def test_a_link_in_the_place_of_a_layer_leads_no_mount_anywhere(box, project):
    (elsewhere := box.home / "elsewhere").mkdir()
    box.run(f"mv ~/.cache ~/moved; ln -s {elsewhere} ~/.cache", TABLE)
    assert output_of_its_check(project.json("show", 1)) == "a" and list(elsewhere.iterdir()) == []


def test_when_the_template_fails_each_ticket_says_why(box, project):
    commit(project, {"install.sh": "sleep 2; echo no such package; exit 3"})
    numbers = [box.submit("true", TABLE) for _ in range(2)]
    assert all("no such package" in only(project.settle(number))["prompt"] for number in numbers)
    assert (box.log(1) + box.log(2)).count("Making a template") == 1
    commit(project, {"install.sh": INSTALL})
    assert output_of_its_check(box.run("true", TABLE)) == "a"


def test_a_package_that_is_hard_linked_to_the_projects_files_is_the_tickets_own(box, project):
    package = "node_modules/.pnpm/lib@file+lib"
    install = f"mkdir -p {package}; [ -e {package}/a.txt ] || ln a.txt {package}"
    commit(project, {"install.sh": install, ".gitignore": "node_modules/"})
    assert (
        box.run(f"echo mine > a.txt; cat {package}/a.txt", 'prepare = ["sh", "install.sh"]')["result"]["output"]
        == "mine"
    )

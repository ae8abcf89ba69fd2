"""Counts the reviews, the executor's turns and the runs of the checks that it takes to land many tickets.

Every review is approved as soon as all that can run has run. The executor resolves a conflict by removing its markers.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIDE = str(Path(sys.executable).with_name("bide"))
AGENT = """\
read -r turn
echo >> "$COUNTS/turns"
if grep -q '^<<<<<<<' code.py; then
    grep -Ev '^(<{7}|={7}|>{7})' code.py > resolved && mv resolved code.py
elif [ -e bad ]; then
    rm bad
else
    eval "$WORK"
fi
echo '{"type": "ready"}'
"""
CHECK = """\
case $PWD in */queue-*) echo >> "$COUNTS/checks";; esac
! { [ -e bad ] && [ -e file1 ]; }
"""
SETTINGS = """\
slots = 50
[executors.work]
kind = "stdio"
command = ["sh", "agent.sh"]
workspace = "worktree"
checks = ["tests"]
on_accept = "merge"
[checks.tests]
command = ["sh", "check.sh"]
"""
OWN_FILE = "echo x > file$BIDE_TICKET"
CASES = {
    "50 that share a changelog": (50, f'{OWN_FILE}; echo "- Change $BIDE_TICKET" >> CHANGELOG.md'),
    "8 that conflict in code": (8, 'printf "\\n\\ndef f$BIDE_TICKET():\\n    return $BIDE_TICKET\\n" >> code.py'),
    "50 that are independent": (50, OWN_FILE),
    "50, of which one fails with another": (50, f"{OWN_FILE}; [ $BIDE_TICKET != 37 ] || touch bad"),
}


def measure(count: int, work: str, scratch: Path) -> str:
    (folder := scratch / "project").mkdir()
    env = os.environ | {"XDG_STATE_HOME": str(scratch), "COUNTS": str(scratch), "WORK": work}

    def run(*command: str, given: str = "") -> str:
        return subprocess.run(
            command, cwd=folder, env=env, input=given, capture_output=True, text=True, check=True
        ).stdout

    files = {
        "agent.sh": AGENT,
        "check.sh": CHECK,
        "bide.toml": SETTINGS,
        "CHANGELOG.md": "# Changes\n",
        "code.py": "x = 0\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    run("sh", "-c", "git init -qb main && git add . && git -c user.name=bide -c user.email=bide commit -qm Start")
    run(BIDE, "submit", "--from", "-", given="".join(f'{{"title": "Ticket {n}"}}\n' for n in range(count)))
    run(BIDE, "run", "--until-idle")
    reviews, began = 0, time.perf_counter()
    while inbox := json.loads(run(BIDE, "inbox", "--json")):
        assert all(attention["kind"] == "review" for attention in inbox), inbox
        reviews += len(inbox)
        run(BIDE, "approve", *(attention["id"] for attention in sorted(inbox, key=lambda it: it["ticket"])))
        run(BIDE, "run", "--until-idle")
    seconds = time.perf_counter() - began
    landed = len(json.loads(run(BIDE, "ls", "--phase", "ended/succeeded", "--json")))
    turns, checks = (len((scratch / name).read_text()) for name in ("turns", "checks"))
    return f"{landed} | {reviews} | {turns - count} | {checks} | {seconds:.1f} s"


def main() -> None:
    print(
        "| Tickets | Landed | Reviews | Further turns | Runs of the checks in the queue | Time to land |\n|"
        + " --- |" * 6
    )
    for name, (count, work) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| {name} | {measure(count, work, Path(scratch).resolve())} |", flush=True)


if __name__ == "__main__":
    main()

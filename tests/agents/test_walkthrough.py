"""Runs the commands of docs/walkthrough.md, with the real Claude program in a sandbox and a scripted model."""

import os
import re
import shlex
import shutil
from pathlib import Path

from support import agents
from support.model import call, shell
from support.repository import commit, git

PAGE = Path(__file__).parents[2] / "docs/walkthrough.md"
FILES = {
    "package.json": '{"name": "shop", "scripts": {"test": "node --test"}}\n',
    ".npmrc": "audit=false\nupdate-notifier=false\n",
    ".gitignore": "node_modules/\n",
    "total.js": "exports.total = (prices) =>\n  prices.reduce((sum, price) => sum + price);\n",
    "total.test.js": 'require("node:assert").equal(require("./total").total([1, 2]), 3);\n',
}
SCRIPT = [
    call("read", path="total.js"),
    call("ask_person", prompt="Should an empty cart cost 0, or be an error?"),
    call("edit", path="total.js", old="sum + price);", new="sum + price, 0);"),
    shell("npm test"),
    call("report", summary="An empty cart now costs 0."),
]
VARIES = (
    r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\b[0-9a-f]{7,40}\b|process \d+|[\d.]+ [kM]B|[\d.]+[sm] ago|[\w-]+-[0-9a-f]{6}\b"
)


def comparable(text):
    """The lines, without what differs between two runs, such as times and ids, or depends on their width."""
    lines = (" ".join(re.sub(VARIES, "#", re.sub(r"[─│╭╮╰╯]", " ", line)).split()) for line in text.splitlines())
    return [line for line in lines if line]


def test_each_command_prints_what_the_page_shows(project, model, tmp_path):
    agents.require_a_sandbox()
    commit(project, FILES)
    project.env = agents.environment("claude", tmp_path / "home", model.url)
    (tmp_path / "bin").mkdir()
    for program in (agents.PROGRAMS["claude"], *(Path(shutil.which(name)) for name in ("node", "npm"))):
        (tmp_path / "bin" / program.name).symlink_to(program.resolve())
    project.env |= {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "LOGNAME": "you"}
    model.script += SCRIPT

    steps = re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |^```)", PAGE.read_text(encoding="utf-8"))
    try:
        for line, shown in steps:
            program, *arguments = shlex.split(line)
            printed = git(project.folder, *arguments) if program == "git" else project.bide(*arguments).out
            printed = printed.replace(str(project.folder), "/home/you/shop").replace(f"{tmp_path}/bin", "/usr/bin")
            if os.environ.get("BIDE_TEST_UPDATE"):
                print(f"$ {line}\n{printed}")
                continue
            # The page may leave lines out, and marks each gap.
            remaining = iter(comparable(printed))
            assert [it for it in comparable(shown) if it != "..." and it not in remaining] == [], printed
    finally:
        project.start("shutdown").wait()
    assert len(steps) > 8 and "price, 0)" in (project / "total.js").read_text()

"""A whole bug fix with the rules of `--unattended` and no sandbox."""

import sys
from pathlib import Path

import pytest

from support.model import call, shell
from support.repository import commit, git

FILES = {
    "shop/__init__.py": "",
    "shop/cart.py": "from shop.tax import rate\n\n\ndef total(prices):\n    return sum(prices) * rate()\n",
    "shop/tax.py": "def rate():\n    return 0.2\n",
    "shop/test_cart.py": "from shop.cart import total\n\n\ndef test_total():\n    assert total([10]) == 12\n",
    "README.md": "A shop.\n",
    ".gitignore": "__pycache__/\n",
}
TEST = shell("cd shop && pytest -q 2>&1 | tail -20")
INSTALL = "pip install --no-index --dry-run pytest"


def read(path):
    return call("read", path=path)


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


BUG_FIX = [
    *map(shell, ["pwd", "ls -la", "git status", "git log --oneline -5", "find . -name '*.py' | head -50"]),
    *map(read, ["README.md", "shop/cart.py", "shop/tax.py", "shop/test_cart.py"]),
    *(call("search", pattern=pattern) for pattern in ("total", "rate", "import")),
    shell(INSTALL),
    TEST,
    *map(shell, ["grep -rn 'rate(' shop | wc -l", "sed -n '1,20p' shop/cart.py", "git blame shop/tax.py"]),
    edit("shop/cart.py", "    return sum(prices) * rate()", "    return sum(prices) + rate()"),
    TEST,
    read("shop/cart.py"),
    shell("cat shop/tax.py"),
    edit("shop/cart.py", "    return sum(prices) + rate()", "    return round(sum(prices) * (1 + rate()), 2)"),
    shell("cd shop && pytest -q -x test_cart.py::test_total 2>&1 | tail"),
    shell("python -c 'from shop.cart import total; print(total([1, 2]))'"),
    read("shop/test_cart.py"),
    edit("shop/test_cart.py", "    assert total([10]) == 12", "    assert (total([10]), total([])) == (12, 0)"),
    TEST,
    call("search", pattern="shop"),
    edit("README.md", "A shop.", "A shop. Totals include tax."),
    *map(shell, ["python -m pytest -q", "git diff", "git diff --stat", "git status --short", "git add -A"]),
    *map(shell, ["git diff --cached | head -80", "git commit -m 'Add tax to the total'", "git log -1 --stat"]),
    *map(shell, ["git status", "ls shop"]),
    call("report", summary="The total now includes tax."),
]


@pytest.mark.parametrize("agent", ["llm", "claude"])
def test_a_bug_fix_of_forty_calls_interrupts_twice(project, model, use, agent):
    project.bide("init", "--unattended")
    model.script += BUG_FIX
    use(agent, 'linger = "5m"')
    commit(project, FILES)
    project.env |= {f"GIT_{who}_{part}": "t" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env.get('PATH', '/usr/bin:/bin')}"
    project.start("run")
    asked = []
    while (attention := project.json("wait", 1)["attentions"][0])["kind"] == "approval":
        asked.append(attention["action"]["args"]["command"])
        project.bide("approve", attention["id"])
    assert (len(BUG_FIX), attention["kind"], model.script) == (40, "review", [])
    assert len(asked) <= 2 and INSTALL in asked, asked
    assert "1 passed" in model.heard()
    assert git(project.folder, "log", "-1", "--format=%s", "bide/1-fix-add") == "Add tax to the total"

"""A project with one of everything that the pages can show."""

from support.embedded import settle
from support.repository import commit
from support.waits import waiting

HOSTILE = "<img src=x onerror=alert(1)> [x](javascript:alert(1)) \u202e" + "w" * 200
RETRY = """\
import time


def fetch(client, url):
    # Give up after a few tries.
    for attempt in range(3):
        response = client.get(url)
        if response.status < 500:
            return response
        time.sleep(1)
    raise TimeoutError(url)
"""
EDIT = """\
if grep -q attempt.. retry.py && [ -e uv.lock ]; then sed -i.old 's/2 \\*\\* attempt/min(2**attempt, 30)/' retry.py
else sed -i.old 's/sleep(1)/sleep(2 ** attempt)/; s/range(3)/range(5)/' retry.py; echo 'version = 1' > uv.lock; fi
rm retry.py.old; echo "The wait now **doubles** after each try, up to five tries."
"""
FORM = {
    "title": "Release",
    "description": "These go into the announcement.",
    "properties": {
        "channel": {"title": "Channel", "enum": ["stable", "beta"]},
        "share": {"title": "Share of users", "type": "number", "minimum": 0, "default": 0.5},
        "at": {"title": "Publish at", "type": "string", "format": "date-time", "default": "2030-01-31T09:00:00Z"},
        "key": {"title": "Signing key", "type": "string", "format": "password"},
    },
    "required": ["channel"],
}


PLAN = {
    "text": "There are **three** places that read settings.\n\n1. Add one file.\n2. Move the readers to it.",
    "tickets": [{"key": "file", "title": "Add the file"}, {"key": "readers", "title": "Move them", "after": ["file"]}],
}


async def fill(project, app):
    commit(project, {"retry.py": RETRY})
    project.write("edit.sh", EDIT)
    table = 'kind = "shell"\ncommand = ["sh", "edit.sh"]\nworkspace = "worktree"\non_accept = "merge"\nchecks = "tests"'
    project.write("bide.toml", f'[executors.coder]\n{table}\n[checks.tests]\ncommand = ["true"]')
    project.write("policy.toml", '[defaults.ready]\nstrength = "hard"')
    body, log = (
        "The client retries **every second**, which floods `api` when it is down.",
        project.write("out.log", "x"),
    )
    await app.submit("Back off when the server fails", body=body, executor="coder", labels="bug", attach=log)
    await settle(app)
    await app.reject("1.1", comments=["retry.py:10: Cap this at 30 seconds.", "uv.lock:1: Is this needed?"])
    await settle(app)
    await waiting(app, {"run": "npm install left-pad"}, title="Update the docs site")
    await waiting(app, {"run": "npm install left-pad"}, title="修复登录页面的样式")
    await waiting(app, {"ask": "How should this be released?", "form": FORM}, title="Release the mobile app")
    said = ["I will **check** the migration first.", "The staging database refuses connections."]
    await waiting(app, {"says": said, "blocked": "The staging database is down."}, title="Split the name column")
    await waiting(app, {}, title="Remove the old flags")
    await app.approve("6.1")
    await app.submit("Announce the release", after=[4, 6], executor="agent", labels="docs")
    await app.submit(HOSTILE, body=HOSTILE, data={"run": HOSTILE, "diff": f"-old\n+{HOSTILE}"}, executor="agent")
    await settle(app)
    await app.submit("Profile the importer", executor="agent", at="2h")
    await app.submit("Move the settings to one file", data={"plan": PLAN}, executor="agent", plan=True)
    await app.attempts("Retry fewer times", executors=["coder"], times=2)
    await app.submit("Log each retry", executor="coder")
    await settle(app)
    await app.approve("13.1")

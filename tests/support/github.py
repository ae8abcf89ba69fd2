"""A repository on a stand-in for GitHub, as its people use it, and GitHub's own description of its API."""

import json
import re
from functools import cache
from uuid import uuid4

import jsonschema

from support.relay import Relay
from support.services import MODULES


class Hub(Relay):
    def __init__(self, upstream, api="", tokens=None):
        super().__init__(upstream)
        self._api, self._tokens, self.name = api, tokens or {}, f"owner/r{uuid4().hex[:8]}"

    def token(self, who):
        return self._tokens.get(who, who)

    async def call(self, who, method, path, **data):
        path = path if path.startswith("/") else f"/repos/{self.name}/{path}".rstrip("/")
        headers = {"Authorization": f"token {self.token(who)}"}
        url = self.upstream + self._api + path
        async with self.session.request(method, url, headers=headers, json=data or None) as response:
            text = await response.text()
            assert response.ok, f"{method} {path}: {response.status} {text}"
            return json.loads(text or "null")

    async def create(self, **options):
        await self.call("owner", "POST", "/user/repos", name=self.name.partition("/")[2], private=True, **options)
        # Gitea tells only an administrator who else has write access.
        on_gitea = {"writer": "write", "robot": "admin", "outsider": "read"}
        permissions = on_gitea if self._tokens else {"writer": "push", "robot": "push", "outsider": "pull"}
        for who, permission in permissions.items():
            await self.call("owner", "PUT", f"collaborators/{who}", permission=permission)
        self.label = await self.call("owner", "POST", "labels", name="Bide", color="aabbcc")

    def table(self):
        return (
            f'[sources.hub]\nkind = "github"\nrepository = "{self.name}"\nurl = "{self.url}{self._api}"\n'
            'token_env = "BIDE_SOURCE_HUB"\npoll = "0.2s"\n'
        )

    async def issue(self, title="Fix it", body="Please.", by="writer", labelled_by="writer"):
        number = (await self.call(by, "POST", "issues", title=title, body=body))["number"]
        if labelled_by:
            await self.call(labelled_by, "POST", f"issues/{number}/labels", labels=["Bide"])
        return number

    async def comment(self, text, by="writer", on=1):
        return await self.call(by, "POST", f"issues/{on}/comments", body=text)

    async def posts(self, on=1):
        """Return the text of each of bide's comments."""
        comments = await self.call("owner", "GET", f"issues/{on}/comments?per_page=100")
        return [it["body"] for it in sorted(comments, key=lambda it: it["id"]) if it["user"]["login"] == "robot"]


@cache
def _description():
    return json.loads((MODULES / "@octokit/openapi/generated/api.github.com.json").read_bytes())


def _resolved(part):
    if "$ref" not in part:
        return part
    _, _, kind, name = part["$ref"].split("/")
    return _description()["components"][kind][name]


def check_against_openapi(sent):
    """Fail unless GitHub has that route, with those parameters and that body."""
    paths = _description()["paths"]
    matching = [
        path
        for path in paths
        if sent.method.lower() in paths[path] and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), sent.url.path)
    ]
    assert matching, f"GitHub has no {sent.method} {sent.url.path}"
    operation = paths[min(matching, key=lambda path: path.count("{"))][sent.method.lower()]
    parameters = {it["name"]: it for it in map(_resolved, operation.get("parameters", [])) if it["in"] == "query"}
    for name, text in sent.url.query.items():
        schema = parameters[name]["schema"]
        jsonschema.validate(int(text) if schema["type"] == "integer" else text, schema)
    # `doctor` tries its permissions with a body that GitHub must refuse.
    if sent.body not in (b"", b"{}"):
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft4Validator(schema | {"additionalProperties": False}).validate(json.loads(sent.body))

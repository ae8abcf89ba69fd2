import pytest

from support import agents
from support.repository import commit


@pytest.fixture
def use(project, model, tmp_path):
    """Makes the project a repository whose one executor is that real agent, on the scripted model."""

    def configure(agent, table="", submit=(), llm="m"):
        commit(project, {"calc.py": "def add(a, b):\n    return a - b\n"})
        kind = f'kind = "acp"\nagent = "{agent}"'
        if agent == "llm":
            url = model.url if llm.startswith("anthropic:") else f"{model.url}/v1"
            kind = f'kind = "llm"\nmodel = "{llm}"\nbase_url = "{url}"'
        else:
            project.env |= agents.environment(agent, tmp_path / "home", model.url)
        project.write("bide.toml", f'[executors.agent]\n{kind}\nworkspace = "worktree"\non_accept = "merge"\n{table}')
        project.bide("submit", "Fix add", "--body", "It subtracts.", "--executor", "agent", *submit)

    return configure

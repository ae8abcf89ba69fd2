import pytest

from support.repository import commit


@pytest.fixture(autouse=True)
def repository(project):
    commit(project, {"a.txt": "a\n", "b.txt": "b\n", ".gitignore": "*.secret\n"})

import pytest

from support.repository import commit


@pytest.fixture(autouse=True)
def repository(project, monkeypatch, tmp_path):
    """It is untouched by the settings of whoever runs the tests."""
    (tmp_path / "gitconfig").touch()
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    commit(project, {"a.txt": "a\n", "b.txt": "b\n", ".gitignore": "*.secret\n"})

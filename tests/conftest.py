import os
from contextlib import AsyncExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from bide import Orchestrator
from support import agents
from support.embedded import Clock
from support.model import Model
from support.postgres import Postgres
from support.project import Project
from support.servers import CompanyProxy, Site

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=5000)
settings.load_profile(os.environ.get("BIDE_TEST_PROFILE", "seeded"))

# The suite may itself be run by an executor, or from inside a project.
for name in [name for name in os.environ if name.startswith("BIDE_") and not name.startswith("BIDE_TEST_")]:
    del os.environ[name]


SUITES = {
    "agents": ["agents/", "[acp"],
    "sandbox": ["sandbox/", "box", "with_bubblewrap"],
    "services": ["sources/", "hosts/", "postgres", "[postgres", "-postgres"],
    "pages": ["browser", "firefox"],
    "trials": [
        "promises/test_kills",
        "promises/test_state_machine",
        "promises/test_fuzzing",
        "promises/test_moving",
        "/test_interleavings",
        "test_api.py::test_schemathesis",
    ],
}
"""The paths, fixtures and parameters that put a test in each slower suite. So does the marker `suite`."""


def pytest_addoption(parser):
    parser.addoption("--suite", choices=["quick", *SUITES], help="Run only the tests of this suite.")


def suite_of(test):
    if marker := test.get_closest_marker("suite"):
        return marker.args[0]
    for name, signs in SUITES.items():
        if any(sign in (test.nodeid if set(sign) & set("/[-:") else test.fixturenames) for sign in signs):
            return name
    return "quick"


def pytest_collection_modifyitems(config, items):
    items[:] = [test for test in items if config.getoption("suite") in (None, suite_of(test))]


@pytest.fixture(autouse=True)
def quick_tests_need_nothing_installed(request, monkeypatch):
    monkeypatch.setattr(agents, "is_in_the_quick_suite", suite_of(request.node) == "quick")


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """No test leaves workspaces in the home folder of whoever runs it."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path.resolve() / "state"))


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path.resolve() / "project").mkdir()
    made = Project(folder, tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, monkeypatch):
    """Runs the test on each."""
    if request.param == "postgres":
        monkeypatch.setenv("BIDE_DATABASE", request.getfixturevalue("postgres").new_database())
    return request.param


@pytest.fixture
def model():
    server = Model()
    yield server
    server.close()


@pytest.fixture
def site():
    with closing(Site()) as server:
        yield server


@pytest.fixture
def internet(project):
    """The user's own proxy, through which any public name can be reached without leaving this machine."""
    with closing(CompanyProxy()) as proxy:
        project.env |= proxy.env
        yield proxy


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def open_app(project, clock):
    """Opens the project with the given executors. Calling it again is a restart."""
    async with AsyncExitStack() as stack:

        async def open_app(slots=None, **executors):
            opening = Orchestrator.open(project.folder, executors=executors, slots=slots, clock=clock)
            return await stack.enter_async_context(opening)

        yield open_app

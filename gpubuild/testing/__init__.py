"""A pytest plugin for testing passes. Installing gpubuild registers its fixture."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gpubuild.testing.harness import PassTestSession, RunPasses

# pytest loads this for every project, so the rest of gpubuild is imported on first use.


def pytest_addoption(parser: pytest.Parser) -> None:
    summary = "rewrite the golden files that gpubuild's `assert_as_expected` compares with"
    parser.addoption("--update-expected", action="store_true", help=summary)


@pytest.fixture(scope="session")
def _gpubuild_session(tmp_path_factory: pytest.TempPathFactory) -> Iterator[PassTestSession]:
    from gpubuild.testing.harness import PassTestSession

    session = PassTestSession(tmp_path_factory.mktemp("gpubuild"))
    yield session
    session.close()


@pytest.fixture
def run_passes(request: pytest.FixtureRequest, _gpubuild_session: PassTestSession) -> RunPasses:
    """Return a function that compiles a snippet and runs passes on it in this process."""
    from gpubuild.testing.harness import RunPasses

    name = re.sub(r"[^\w.-]+", "-", request.node.nodeid.partition("::")[2]).strip("-")
    expected_path = request.path.parent / "expected" / request.path.stem / f"{name}.ll"
    return RunPasses(
        _gpubuild_session, expected_path, request.config.getoption("--update-expected")
    )

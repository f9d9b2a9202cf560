import signal

import hypothesis
import pytest

from support.device import Device
from support.harness import Project
from support.opencl_device import OpenClDevice

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# A shell starts a background job with SIGINT ignored, and child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project", tmp_path / "cache")


@pytest.fixture(scope="session")
def device():
    return Device()


@pytest.fixture(scope="session")
def opencl():
    return OpenClDevice()

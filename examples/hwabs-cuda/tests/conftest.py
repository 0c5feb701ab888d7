import pytest

import hwabs


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA card, and is skipped without one")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := hwabs.get_target("cuda").unavailable()):
        pytest.skip(reason)


@pytest.fixture(params=["cuda_interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    return hwabs.get_target(request.param)

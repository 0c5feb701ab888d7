import json
import os
import subprocess
import sys
from types import SimpleNamespace

import attrs
import pytest

import hwabs
from hwabs.targets import label
from hwabs_cuda import driver
from hwabs_cuda.targets import CudaTarget

FIGURES = {16: 132, 39: 2048, 10: 32, 97: 232_448, 75: 9, 76: 0}


def fake_driver(figures, cards=1):
    def get_attribute(value, attribute, handle):
        value[0] = figures[attribute]
        return 0

    def get_error_string(status, message):
        message[0] = b"invalid device ordinal"

    return SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGet=lambda handle, card: 0 if card < cards else 101,
        cuDeviceGetAttribute=get_attribute,
        cuGetErrorString=get_error_string,
    )


@pytest.fixture
def install(monkeypatch):
    def install(figures):
        monkeypatch.setattr(driver, "describe", lambda card: driver.ask(fake_driver(figures), card))

    return install


def run_without_a_card(*words):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, env=env)


def test_geometry_comes_from_the_card(install):
    install(FIGURES)
    target = CudaTarget()
    assert (target.tiles, target.workers, target.ub_size) == (132, 64, 232_448)


def test_an_old_card_is_unavailable(install):
    install(FIGURES | {75: 7, 76: 5})
    assert CudaTarget().unavailable() == "Triton needs compute capability 8.0, and this is 7.5"


def test_a_missing_card_is_unavailable_in_the_drivers_words(install):
    install(FIGURES)
    assert CudaTarget(card=1).unavailable().endswith("card 1: invalid device ordinal")


def test_another_card_is_a_variant_with_its_own_device():
    second = hwabs.get_target("cuda", card=1)
    assert label(second) == "cuda(card=1)"
    assert second.device != attrs.evolve(second, card=0).device == hwabs.get_target("cuda").device


def test_loading_the_plugin_imports_nothing_heavy_and_asks_no_card():
    code = """
import sys, hwabs, hwabs_cuda.driver
assert "cuda" in [target.name for target in hwabs.list_targets()]
hwabs.layer_norm([1.0, 2.0], target="reference")
assert hwabs_cuda.driver.describe.cache_info().misses == 0
hwabs.get_target("cuda").unavailable()
assert not {"torch", "triton"} & set(sys.modules)
"""
    done = run_without_a_card("-c", code)
    assert done.returncode == 0, done.stderr


def test_with_no_card_the_listing_gives_the_reason():
    listed = json.loads(run_without_a_card("-m", "hwabs", "targets", "--json").stdout)
    cuda = next(entry for entry in listed if entry["name"] == "cuda")
    assert not cuda["available"]
    assert "NVIDIA driver" in cuda["reason"]


def test_with_no_card_conform_fails_only_if_cuda_is_named():
    conform = "-m hwabs conform --op sparse_embedding --dtype float32 --level quick"
    assert run_without_a_card(*conform.split()).returncode == 0
    named = run_without_a_card(*conform.split(), "--target", "cuda")
    assert named.returncode != 0
    assert "NVIDIA driver" in named.stdout + named.stderr

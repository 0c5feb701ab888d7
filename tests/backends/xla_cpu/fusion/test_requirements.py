"""A release of JAX that hwabs was not tested with gets a trial before it is used."""

import jax
import jax.numpy as jnp
import pytest

import hwabs
from hwabs_xla_cpu.fusion import jaxlib_api, kernel_calls, requirements
from hwabs_xla_cpu.kernels.policies import Finish, Policy

require_jax = requirements.require_jax.__wrapped__


@pytest.fixture(autouse=True)
def untested(monkeypatch):
    monkeypatch.setattr(jax, "__version__", "9.9")


@pytest.mark.versions
def test_this_jax_passes_the_trial_even_inside_a_trace():
    assert jax.jit(lambda x: require_jax() or x)(jnp.ones(())) == 1


def test_a_missing_binding_names_a_release_to_install(monkeypatch):
    monkeypatch.setattr(jaxlib_api, "xla_client", None)
    with pytest.raises(hwabs.UnsupportedError, match=r"JAX 9\.9 .* pip install jax==0\.1[02]\.2"):
        require_jax()


def test_a_handler_that_gives_other_values_fails_the_trial(monkeypatch):
    monkeypatch.setattr(kernel_calls.KernelCall, "_policy", Policy(finish=Finish.MEAN))
    with pytest.raises(hwabs.UnsupportedError, match=r"a trial program gave .*, not \[\[6, 9\]"):
        require_jax()


def test_a_handler_that_xla_cannot_call_fails_the_trial(monkeypatch):
    monkeypatch.setattr(kernel_calls.CallTarget, "name", "hwabs_unregistered")
    monkeypatch.setattr(kernel_calls.CallTarget, "register", lambda target: None)
    with pytest.raises(hwabs.UnsupportedError, match="hwabs_unregistered"):
        require_jax()

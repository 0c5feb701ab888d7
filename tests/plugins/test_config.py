from pathlib import Path

import pytest

import hwabs
from hwabs._plugins.config import read_config
from tests.tiny import backend, filling, ran, source

pytestmark = pytest.mark.usefixtures("fresh_registry")

# The first released format. It must open unchanged in every later release.
RELEASED = """
[hwabs]
default_target = "small-npu"

[hwabs.plugins.acme]
module = "acme_backend"
enabled = true
priority = 10

[hwabs.targets.smaller]
base = "small_npu"
tiles = 2

[hwabs.targets.small_npu]
base = "ascend_910b1"
tiles = 8
ub_size = 65536
"""


def configure(text, **options):
    Path("plugins.toml").write_text(text, **options)


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_every_key(site, saved):
    (site / "acme_backend.py").write_text(source("acme", 3))
    configure(RELEASED, **saved)
    default, smaller = hwabs.get_target(), hwabs.get_target("smaller")
    assert str(default) == "small_npu = ascend_910b1(tiles=8, ub_size=65536)"
    assert (smaller.tiles, smaller.ub_size) == (2, 65536)
    assert hwabs.explain("segsum", [1.0, 2.0], target="smaller").winner.entry.plugin == "ascend_sim"
    assert ran("acme") == 3


def test_the_repositorys_own_file_is_valid():
    assert read_config(Path(__file__).parents[2] / "plugins.toml").default_target == ("cpu",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[hwabs]\ndefault_targt = 'cpu'",
            "'default_targt' in .hwabs.. Did you mean 'default_target'",
        ),
        (
            "[hwabs.plugins.a]\nenable = false",
            "'enable' in .hwabs.plugins.a.. Did you mean 'enabled'",
        ),
        (
            "[hwabs.plugins.a]\nenabled = 'no'",
            "hwabs.plugins.a.enabled must be true or false, got 'no'",
        ),
        ("[hwabs.plugins.a]\npriority = true", "priority must be an integer"),
        ("[hwabs.plugins.a]\nmodule = 'here/a.py'", "must name an importable module"),
        ("[hwabs.plugins.ipu_sin]\nenabled = false", "Did you mean 'ipu_sim'"),
        ("[hwabs.plugins.a-b]\n[hwabs.plugins.A_b]", "are the same name"),
        ("[hwabs]\nplugins = ['a']", "hwabs.plugins must be a table"),
        ("[hwabs]\ndefault_target = []", "a name or a list of names"),
        ("[hwbas]\ndefault_target = 'cpu'", "Did you mean .hwabs."),
        ("[hwabs]\ndefault_target = cpu", "line 2"),
        ("[hwabs.targets.a]\nbse = 'cpu'", "needs 'base'.*'bse'"),
        ("[hwabs.targets.a]\nbase = 'cpu'\ntile = 2", "hwabs.targets.a.*Did you mean 'tiles'"),
        ("[hwabs.targets.a]\nbase = 'cpu'\ntiles = '2'", "tiles .* must be a number, got '2'"),
        ("[hwabs.targets.a]\nbase = 'a'", "based on itself"),
        ("[hwabs.targets.cpu]\nbase = 'reference'", "clashes with a name of plugin 'xla_cpu'"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(text, message):
    configure(text)
    for _ in range(2):
        with pytest.raises(hwabs.ConfigError, match=rf"plugins\.toml: .*{message}"):
            hwabs.list_targets()


@pytest.mark.parametrize("text", ["[plugins]\nx = 1", "not toml at all", ""])
def test_another_tools_file_is_passed_over(text):
    configure(text)
    assert hwabs.get_target().name == "cpu"


def test_a_folder_above_is_never_read(monkeypatch):
    configure("[hwabs]\ndefault_target = 'reference'")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert hwabs.get_target().name == "cpu"


def test_hwabs_config_names_the_file(monkeypatch):
    monkeypatch.setenv("HWABS_CONFIG", "other.toml")
    with pytest.raises(hwabs.ConfigError, match=r"other\.toml, which does not exist"):
        hwabs.get_target()
    Path("other.toml").write_text("[hwabs]\ndefault_target = 'reference'")
    assert hwabs.get_target().name == "reference"


def test_a_module_beside_the_file_is_not_run():
    Path("beside.py").write_text("open('ran', 'w')")
    configure("[hwabs.plugins.beside]\nmodule = 'beside'")
    with pytest.raises(hwabs.UnknownNameError, match="No module named 'beside'"):
        hwabs.get_target("beside")
    assert not Path("ran").exists()


def test_a_variant_waits_for_its_base():
    configure("[hwabs.targets.mini]\nbase = 'acme'\ntiles = 1")
    with pytest.raises(hwabs.ConfigError, match=r"hwabs\.targets\.mini.*unknown target 'acme'"):
        ran("mini")
    backend("acme", filling(1))
    assert ran("mini") == 1


def test_the_order_of_defaults(monkeypatch):
    configure("[hwabs]\ndefault_target = 't1'")
    monkeypatch.setenv("HWABS_TARGET", "t2")
    for number in range(1, 6):
        backend(f"t{number}", filling(number))
    assert ran() == 2
    hwabs.set_default_target("t3")
    assert ran() == 3
    with hwabs.use("t4"):
        assert (ran(), ran("t5")) == (4, 5)
    hwabs.set_default_target(None)
    assert ran() == 2


def test_a_wrong_default_says_where_it_came_from(monkeypatch):
    monkeypatch.setenv("HWABS_TARGET", "cpuu")
    with pytest.raises(hwabs.UnknownNameError, match=r"HWABS_TARGET: .*Did you mean 'cpu'"):
        ran()


@pytest.mark.parametrize("setting", ["priority = 5", "enabled = false", "enabled = true", ""])
def test_any_setting_for_a_misspelt_plugin_is_an_error(setting):
    Path("plugins.toml").write_text(f"[hwabs.plugins.ipu_sym]\n{setting}")
    with pytest.raises(hwabs.ConfigError, match="Did you mean 'ipu_sim'"):
        hwabs.list_targets()


def test_a_plugin_with_a_name_like_anothers_can_still_be_registered():
    Path("plugins.toml").write_text("[hwabs.plugins.ipu_sim2]\npriority = 5")
    backend("ipu_sim2", filling(3))
    assert ran("ipu_sim2") == 3

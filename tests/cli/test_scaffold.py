from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("fresh_registry")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("9lives", "a letter, then"),
        ("../up", "a letter, then"),
        ("", "a letter, then"),
        ("trailing-", "a letter, then"),
        ("IPU-mk2", "plugin 'ipu_sim' has that target"),
        ("xla_cpu", "a plugin has that name"),
    ],
)
def test_a_bad_or_taken_name_is_refused(cli, name, message):
    result = cli("new", name)
    assert (result.exit_code, list(Path().iterdir())) == (2, [])
    assert message in result.stderr


def test_nothing_is_overwritten(cli):
    assert cli("new", "My-Chip").exit_code == 0
    kernels = Path("hwabs-my-chip/hwabs_my_chip/kernels.py")
    kernels.write_text("a week's work")
    assert "exists" in cli("new", "my_chip").stderr
    assert kernels.read_text() == "a week's work"

"""The command, its files, and pytest."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import hwabs
from tests.conformance import acme
from tests.rendering.browser import opened

STORED = Path(__file__).with_name("stored")
HOSTILE = "<script>alert(1)</script>[bold]\x1b[2J"

pytestmark = pytest.mark.usefixtures("fresh_registry")


@pytest.fixture
def spoilt(cli, tmp_path):
    """The command, on a kernel that fails width-17 alone."""
    plugin = acme.write(tmp_path, acme.LAST_COLUMN)
    return lambda *words: cli("--plugin", plugin, "-t", "acme", "--level", "quick", *words)


def test_a_failure_is_replayed_by_its_command_and_by_its_file(cli, spoilt, tmp_path):
    first = spoilt("--save", "saved")
    assert first.exit_code == 1
    assert "only the last column" in first.stdout
    lines = [line.split(None, 1) for line in first.stdout.splitlines() if line.startswith("  ")]
    facts = dict(line for line in lines if len(line) == 2)
    again = cli(*shlex.split(facts["replay"])[2:])
    assert again.exit_code == 1
    assert facts["worst"] in again.stdout
    (saved,) = Path("saved").iterdir()
    assert np.load(saved)["x"].shape == (1, 17)
    assert spoilt("--replay", saved).exit_code == 1
    assert cli("--replay", saved, "-t", "reference").exit_code == 0


def test_json_and_junit(spoilt):
    done = spoilt("--json", "--junit", "report.xml")
    report = json.loads(done.stdout, parse_constant=pytest.fail)
    (failure,) = report["failures"]
    assert failure["id"] == "acme/layer_norm/float32/width-17"
    assert failure["worst"]["index"][-1] == 16
    assert failure["worst"]["got"] == pytest.approx(failure["worst"]["expected"] + 1, abs=1e-5)
    root = ElementTree.parse("report.xml").getroot()
    assert [case.get("name") for case in root.iterfind(".//testcase[failure]")] == [
        "float32/width-17"
    ]
    assert int(root.get("tests")) == len(root.findall(".//testcase")) == len(report["results"])

    stored = json.loads((STORED / "report-1.json").read_text())
    assert stored.keys() <= report.keys()
    for part in ("scoreboard", "failures"):
        assert stored[part][0].keys() <= report[part][0].keys()


def test_a_plugins_text_stays_text(tmp_path):
    def spoil(x, out):
        if x.shape[-1] == 17:
            raise ValueError(HOSTILE)

    acme.register(spoil, declines=lambda target, x, *_, **__: x.shape[-1] == 3 and HOSTILE)
    report, shown = acme.quick(), HOSTILE.replace("\x1b", "\\x1b")
    assert str(report).count(shown) == 2
    assert shown in ElementTree.fromstring(report.to_junit()).find(".//failure").text
    assert "<script>" not in report._repr_html_()
    (tmp_path / "board.html").write_text(report.to_html(), encoding="utf-8")
    with opened(tmp_path / "board.html") as page:
        assert page.inner_text("main").count(shown) == 2
        assert "1 failed" in page.inner_text(".board")


def known(*entries):
    tables = [f'[[known]]\r\ncase = "{case}"\r\nreason = "être mended"\r\n' for case in entries]
    Path("known.toml").write_text("".join(tables), encoding="utf-8-sig")
    return "--known-failures", "known.toml"


def test_known_failures_are_strict(spoilt):
    excused = spoilt(*known("acme/layer_norm/*/width-1*", "other/segsum/*"))
    assert excused.exit_code == 0
    assert "known: acme/layer_norm/float32/width-17: être mended" in excused.stdout
    mended = spoilt(*known("width-17", "layer_norm/float32/width-3"))
    assert mended.exit_code == 1
    assert "'layer_norm/float32/width-3' is listed as failing" in mended.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "has version 2, and this hwabs reads up to 1"),
        ('[[known]]\ncase = "a"', "entry 1 needs a reason"),
        ('[[known]]\ncase = "a"\nreson = "b"', "Did you mean 'reason'?"),
        ('[known]\ncase = "a"\nreason = "b"', "in double brackets"),
        ("case = ", "is not valid TOML"),
    ],
)
def test_a_bad_known_failures_file(spoilt, text, message):
    Path("known.toml").write_text(text)
    done = spoilt("--known-failures", "known.toml")
    assert done.exit_code == 2
    assert message in done.stderr


def test_stored_files_still_open(spoilt):
    assert spoilt("--known-failures", STORED / "known-1.toml").exit_code == 0
    assert "only the last column" in spoilt("--replay", STORED / "case-1.npz").stdout


def test_a_file_that_is_no_case_of_ours(cli):
    np.savez("plain.npz", x=np.ones(3))
    np.savez("newer.npz", **{"hwabs.case": np.frombuffer(b'{"version": 2}', np.uint8)})
    assert "is not a case that the conformance suite saved" in cli("--replay", "plain.npz").stderr
    assert "has version 2" in cli("--replay", "newer.npz").stderr


def test_a_bfloat16_case_survives_its_file():
    hwabs.register("tests.zoo")
    path = acme.quick("unbiased_variance").failures[-1].save("case.npz")
    (failure,) = hwabs.conform(replay=path).failures
    assert failure.shrunk.arrays["x"].dtype.name == "bfloat16"


def test_an_output_with_no_folder_is_refused_before_the_run(cli):
    done = cli("--html", "absent/board.html")
    assert (done.exit_code, done.stdout) == (2, "")


def run_pytest(tmp_path, *words, spoil=acme.LAST_COLUMN, **options):
    plugin = acme.write(tmp_path, spoil)
    (tmp_path / "test_it.py").write_text(
        f"import hwabs\nhwabs.register({str(plugin)!r})\n"
        "from hwabs.conformance import conformance_tests\n"
        f"test_acme = conformance_tests('acme', level='quick', **{options!r})"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *words]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_pytest_with_xdist_and_a_filter(tmp_path):
    pytest.importorskip("xdist")
    output = run_pytest(tmp_path, "-n", "2", "-k", "width-17 or width-129")
    assert "only the last column" in output
    assert "1 failed, 1 passed" in output


def test_pytest_is_strict_too(tmp_path):
    known("width-17", "width-3")
    output = run_pytest(tmp_path, known_failures="known.toml", ops=["layer_norm", "segsum"])
    assert "test_acme[still-fails/width-3] - " in output
    assert "test_acme[enough-cases-ran] - " in output
    assert "2 failed" in output
    assert "1 xfailed" in output


def test_one_bug_is_told_once_under_pytest(tmp_path):
    output = run_pytest(tmp_path, spoil="out[..., -1] += 1")
    assert "1 failed" in output
    assert "only the last column" in output
    assert len(output.splitlines()) < 25


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ('reason = "It is off by one."', 1),
        ('reason = "It changes."', 1),
        ('reason = "It crashes."', 0),
        ('reason = "To do."\nkind = "crash"', 0),
        ('reason = "It crashes."\nkind = ["wrong value", "hang"]', 1),
    ],
)
def test_a_crash_is_excused_only_by_an_entry_that_names_it(cli, tmp_path, entry, status):
    Path("known.toml").write_text(f'[[known]]\ncase = "acme/layer_norm/*"\n{entry}')
    plugin = acme.write(tmp_path, "os.abort()")
    done = cli(
        "--plugin", plugin, "-t", "acme", "--case", "width-17", "--known-failures", "known.toml"
    )
    assert done.exit_code == status
    assert ('lacks kind = "crash"' in done.stdout) == bool(status)


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ("acme/layer_nrom/*", 1),
        ("acne/layer_norm/*", 1),
        ("acme/layer_norm/float32/no-such-case", 1),
        ("acme/segsum/*", 1),
        ("acme/layer_norm/float32/width-48", 0),  # a case of a higher level
        ("ipu_mk2(stable_algo=False)/layer_norm/*", 0),
    ],
)
def test_an_entry_that_matches_nothing_fails(spoilt, case, status):
    done = spoilt(*known("width-17", case))
    assert done.exit_code == status
    assert ("matches no case" in done.stdout) == bool(status)


def test_a_long_name_that_is_not_ascii_is_saved(cli):
    name = "ускоритель" * 15
    Path("long.py").write_text(acme.SOURCE.format(spoil="out += 1").replace("acme", name), "utf-8")
    assert (
        cli(
            "--plugin", "long.py", "-t", name, "--case", "float32/width-17", "--save", "d"
        ).exit_code
        == 1
    )
    (saved,) = Path("d").iterdir()
    assert cli("--plugin", "long.py", "--replay", saved).exit_code == 1

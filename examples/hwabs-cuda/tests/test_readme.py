import doctest
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1]


def test_the_example_runs():
    failed, attempted = doctest.testfile(str(FOLDER / "README.md"), module_relative=False)
    assert attempted
    assert not failed


def test_the_benchmark_runs():
    words = "--rehearse --op embedding_pooling --dtype bfloat16"
    # From the repository's root, which `-m` puts on the path, for the peers in benchmarks/.
    command = [sys.executable, "-m", "examples.hwabs-cuda.benchmark", *words.split()]
    done = subprocess.run(command, cwd=FOLDER.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "embedding_pooling 4x8x16 bfloat16" in done.stdout

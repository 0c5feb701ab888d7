"""The work of `hwabs fuse`, done in a process of its own because XLA aborts on some bad input."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

import hwabs
from hwabs import files
from hwabs.text import cause_text
from hwabs_xla_cpu.fusion.program_files import read_program
from hwabs_xla_cpu.fusion.report import Report
from hwabs_xla_cpu.fusion.requirements import require_jax

_IS_HLO = {".hlo": True, ".mlir": False, ".stablehlo": False}


class _Done(NamedTuple):
    report: Report
    text: str
    results: Mapping[str, Any]


@attrs.frozen
class Job:
    """A program to rewrite, and what to do with the result."""

    program: Path
    disable: tuple[str, ...] = ()
    force: tuple[str, ...] = ()
    write: Path | None = None
    inputs: Path | None = None
    output: Path | None = None

    def run(self) -> Report:
        """Do the job here. Nothing is written unless every step before it has succeeded."""
        return self._write(self.compute())

    def compute(self) -> _Done:
        text = read_program(self.program)
        inputs = files.load_arrays(self.inputs) if self.inputs else {}
        require_jax()
        from hwabs_xla_cpu.fusion import jaxlib_api, programs, selection

        chosen = selection.select(self.disable, self.force)
        with jaxlib_api.context():
            program = programs.Program(text, str(self.program))
            report = program.rewrite(chosen)
            if self.write:
                text = program.text(hlo=_IS_HLO.get(self.write.suffix.lower(), program.is_hlo))
            return _Done(report, text, program.run(inputs) if self.output else {})

    def _write(self, done: _Done) -> Report:
        if self.output:
            files.save_arrays(self.output, done.results)
        if self.write:
            files.write_text(self.write, done.text)
        return done.report

    def run_apart(self) -> Report:
        """Do the job in a fresh process that has the same plugins, and write its files here."""
        with tempfile.TemporaryDirectory(prefix="hwabs-") as folder:
            message = Path(folder, "message")
            message.write_bytes(pickle.dumps((hwabs.snapshot(), self)))
            start = f"from {__name__} import serve; serve()"
            process = subprocess.run(
                [sys.executable, "-P", "-c", start, message],
                stderr=subprocess.PIPE,
                close_fds=False,  # FILE may be a shell's <(...)
                check=False,
            )
            answer = pickle.loads(message.read_bytes()) if process.returncode == 0 else None
        if isinstance(answer, _Done):
            return self._write(answer)
        if isinstance(answer, hwabs.HwabsError):
            raise answer
        log = process.stderr.decode(errors="replace").partition("*** Check failure")[0].strip()
        cause = log.splitlines()[-1][:500] if log else f"exit status {process.returncode}"
        raise hwabs.ArgumentError(f"{self.program} made XLA crash: {cause}")


def serve() -> None:
    """The other end of `run_apart`: the file named on the command line gets the answer."""
    message = Path(sys.argv[1])
    snapshot, job = pickle.loads(message.read_bytes())
    try:
        snapshot.restore()
        answer = job.compute()
    except hwabs.HwabsError as error:
        answer = error
    except Exception as error:
        answer = hwabs.ArgumentError(f"cannot fuse {job.program}: {cause_text(error)}")
    message.write_bytes(pickle.dumps(answer))

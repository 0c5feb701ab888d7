"""What a worker process does. All of a plugin's code that may crash or hang runs here."""

import faulthandler
import os
import pickle
import signal
import sys
import threading
import time
from functools import lru_cache

from hwabs._kernels import load
from hwabs._plugins.registry import REGISTRY
from hwabs._schema.inputs import Inputs
from hwabs.conformance._cases.catalogue import Catalogue, Listing
from hwabs.conformance._cases.groups import Group
from hwabs.conformance._judging.trial import fault_from, run_trial, watchdog
from hwabs.conformance._reports.results import Outcome
from hwabs.errors import PluginError

# Choosing a kernel may import its libraries, which a short timeout is not meant to limit.
_IMPORT_SECONDS = 30


def serve() -> None:
    """Answer each `(function, arguments)` on standard input with its result or a `Fault`."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Kernels may print and read as they like: the channel is no longer on those descriptors.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    threading.Thread(target=_die_with_parent, args=(os.getppid(),), daemon=True).start()
    while requests.peek(1):
        try:
            function, arguments = pickle.load(requests)
            reply = pickle.dumps(function(*arguments), pickle.HIGHEST_PROTOCOL)
        except (Exception, SystemExit) as error:
            reply = pickle.dumps(fault_from(error, "error", "preparing or judging the case"))
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()


def _die_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)  # with whatever the kernels have started


@lru_cache(maxsize=2)
def _catalogue(group: Group) -> Catalogue:
    loaded = {plugin.name for plugin in REGISTRY.table().plugins if plugin.status == "loaded"}
    if missing := group.plugins - loaded:
        causes = [p.cause for p in REGISTRY.table().plugins if p.name in missing and p.cause]
        raise PluginError(f"a worker cannot load plugin {min(missing)!r}: {'; '.join(causes)}")
    with watchdog(group.timeout + _IMPORT_SECONDS):
        return Catalogue(group)


def list_cases(group: Group) -> Listing:
    return _catalogue(group).listing


def build_case(group: Group, name: str) -> Inputs | None:
    return _catalogue(group).inputs(name)


def run_case(group: Group, name: str) -> Outcome:
    inputs = build_case(group, name)
    if inputs is None:
        return Outcome("skipped", "the op's reference refuses this size")
    return run_inputs(group, inputs)


def run_inputs(group: Group, inputs: Inputs) -> Outcome:
    catalogue = _catalogue(group)
    with watchdog(group.timeout + _IMPORT_SECONDS):
        explanation = catalogue.explain(inputs)
        verdicts, winner = explanation.verdicts, explanation.winner
        if winner is None or winner.kernel is None:
            return Outcome("declined", "; ".join(dict.fromkeys(one.reason for one in verdicts)))
        load(winner.kernel.run or winner.kernel.prepare or "")
    outcome = run_trial(
        catalogue.target, explanation.call, inputs, group.timeout, winner.kernel.relaxed
    )
    outranked = tuple(str(one.entry) for one in verdicts if one.outcome == "outranked")
    return outcome._replace(kernel=str(winner.entry), outranked=outranked)

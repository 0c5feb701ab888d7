"""Mamba-2's chunked scan on hwabs.segsum, checked against the recurrence that it stands for.

    python examples/mamba2.py

The method is from Dao and Gu, "Transformers are SSMs" (2024). The Ascend chip is simulated: its
values are computed on this machine, and its cycles are estimates.
"""

import numpy as np
from numpy.typing import NDArray

import hwabs

Floats = NDArray[np.floating]

HEADS, LENGTH, CHUNK, WIDTH, STATE = 24, 1024, 256, 64, 16


def recurrence(x: Floats, log_decay: Floats, write: Floats, read: Floats) -> Floats:
    """One step at a time, in float64: decay the state, add the input to it, read it."""
    state = np.zeros((HEADS, STATE, WIDTH))
    y = np.empty(x.shape)
    for step in range(LENGTH):
        state *= np.exp(log_decay[:, step, None, None], dtype=np.float64)
        state += write[step, :, None] * x[:, step, None]
        y[:, step] = read[step] @ state
    return y


def chunked_scan(x: Floats, log_decay: Floats, write: Floats, read: Floats) -> Floats:
    """Matrix products within each chunk, and one state handed from chunk to chunk."""
    x, log_decay = x.reshape(HEADS, -1, CHUNK, WIDTH), log_decay.reshape(HEADS, -1, CHUNK)
    write, read = write.reshape(-1, CHUNK, STATE), read.reshape(-1, CHUNK, STATE)

    # decay[..., i, j] is how much of step j is left at step i. The exponential is included.
    decay = hwabs.segsum(log_decay)
    within = (decay * (read @ write.mT)) @ x

    added = (decay[..., -1, :, None] * write).mT @ x  # each chunk's part of the state, at its end
    carried = np.einsum("hij,hjsw->hisw", hwabs.segsum(log_decay.sum(-1)), added)
    at_start = np.concatenate([np.zeros_like(carried[:, :1]), carried[:, :-1]], axis=1)
    since_start = decay[..., 0] * np.exp(log_decay[..., :1])

    y: Floats = within + since_start[..., None] * (read @ at_start)
    return y.reshape(HEADS, LENGTH, WIDTH)


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((HEADS, LENGTH, WIDTH), np.float32)
    rates = np.geomspace(1e-3, 1, HEADS, dtype=np.float32)[:, None]  # slow heads and fast ones
    log_decay = -rates * rng.random((HEADS, LENGTH), np.float32)
    write, read = rng.standard_normal((2, LENGTH, STATE), np.float32)
    expected = recurrence(x, log_decay, write, read)

    tuned = hwabs.get_target("ascend_910b1", planner="tuned")
    for target in [hwabs.get_target("cpu"), hwabs.get_target("ascend_910b1"), tuned]:
        with hwabs.use(target), hwabs.profile() as calls:
            y = chunked_scan(x, log_decay, write, read)
        error = np.abs(y - expected).max() / np.abs(expected).max()
        assert error < 1e-5, error
        print(f"{target}: relative error {error:.1e}\n{calls}\n")


if __name__ == "__main__":
    main()

"""When a kernel would not beat XLA's own code. The limits come from timing both."""

from hwabs.text import bytes_text
from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.fusion.kernel_calls import KernelCall

_LARGEST_LOOKUP_BYTES = 8 * 2**20
_SHORTEST_RUN = 16
# XLA writes the operands of these to memory. It folds a gather into the loop of any other user.
_READ_MEMORY = ("func.return", "return", "custom_call", "dot", "dot_general", "convolution")


def why_pooling_is_slower(call: KernelCall) -> str | None:
    return (
        "rows of one column leave the kernel's vectors empty" if call.loops[0].extent == 1 else None
    )


def why_lookup_is_slower(call: KernelCall) -> str | None:
    if user := _folding_user(call.root):
        return f"XLA folds the lookup into the {user.op} that reads it"
    if call.root.size * call.root.dtype.itemsize > _LARGEST_LOOKUP_BYTES:
        return f"writing more than {bytes_text(_LARGEST_LOOKUP_BYTES)} takes XLA no longer"
    _, run, *outer = call.loops
    if outer and run.extent < _SHORTEST_RUN:
        return "too few of the ids lie side by side"
    return why_pooling_is_slower(call)


def _folding_user(node: Node) -> Node | None:
    users = [
        last for user in node.users for last in (user.users if user.op == "reshape" else [user])
    ]
    return next((user for user in users if user.op not in _READ_MEMORY), None)

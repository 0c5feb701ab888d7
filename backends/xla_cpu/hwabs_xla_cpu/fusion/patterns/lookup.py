"""`sparse_embedding2`: a gather of whole rows, with whatever guards it against bad ids."""

from hwabs import dtypes
from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.fusion.kernel_calls import KernelCall
from hwabs_xla_cpu.fusion.patterns import gains
from hwabs_xla_cpu.fusion.patterns.fitting import fit_lookup
from hwabs_xla_cpu.fusion.patterns.terms import check_products, gather_at, guards_of
from hwabs_xla_cpu.fusion.rewriter import Match, NearMiss, Rewriter
from hwabs_xla_cpu.fusion.views import View

_BETWEEN = ("broadcast_in_dim", "convert", "multiply", "reshape", "select", "slice", "transpose")


def match(root: Node) -> Match | None:
    if len(root.shape) < 2 or not root.size or not is_near_gather(root):
        return None
    view = View.in_order(root, (*root.shape[:-1], 1, root.shape[-1]))  # each id is a bag
    guards = guards_of(view)
    gather = gather_at(guards[-1].inner if guards else view, widening=False)
    if not gather or gather.node.dtype != root.dtype:
        return None
    # The bare gather under a guard that stays is no match of its own: XLA fuses the two.
    final = len(gather.node.users) == 1
    check_products(guards, gather.node, final=final)
    if not (policies := fit_lookup(gather, guards)):
        raise NearMiss(
            f"the guard is not a test that each id is from 0 to {gather.rows - 1}, "
            "or it is not applied to that id's row",
            gather.node,
            final=final,
        )
    call = KernelCall(root, gather.table, policies[0])
    slower = gains.why_lookup_is_slower(call)
    return Match(call.operands, call, str(call), slower, {REWRITER.name: gather.node})


def is_near_gather(node: Node, depth: int = 8) -> bool:
    """A quick test that spares the rest of a large model the full analysis."""
    if not dtypes.is_float(node.dtype):
        return False
    if node.op not in _BETWEEN or not depth:
        return node.op == "gather"
    return any(is_near_gather(operand, depth - 1) for operand in node.operands)


REWRITER = Rewriter(
    "sparse_embedding2", benefit=3, root=("gather", "multiply", "select"), match=match
)

"""Runs the rewriters over a function and keeps the record."""

import attrs

import hwabs
from hwabs.text import cause_text
from hwabs_xla_cpu.fusion.graph import Node
from hwabs_xla_cpu.fusion.jaxlib_api import Function
from hwabs_xla_cpu.fusion.report import Finding, Report
from hwabs_xla_cpu.fusion.rewriter import Match, NearMiss, Rewriter
from hwabs_xla_cpu.fusion.selection import Selection
from hwabs_xla_cpu.fusion.unit_sums import nodes_with_unit_sums


def rewrite(function: Function, selection: Selection) -> Report:
    """Rewrite `function` in place.

    Users come before their operands, so the largest pattern wins. Only a root is replaced: what
    lies inside a match is dropped, unless something else still needs it.
    """
    function.inline_calls()
    search = _Search(function, selection)
    needed: set[Node] = set()
    for node in reversed(nodes_with_unit_sums(function)):
        if node in needed or not node.users:
            match = search.visit(node)
            needed.update(match.operands if match else node.operands)
    function.tidy()
    return search.report()


@attrs.define
class _Search:
    function: Function
    selection: Selection
    patterns: set[tuple[str, Node]] = attrs.Factory(set)
    covered: set[tuple[str, Node]] = attrs.Factory(set)  # the patterns inside a match
    findings: list[Finding] = attrs.Factory(list)
    near_misses: dict[tuple[Node, str], Finding] = attrs.Factory(dict)
    refused: set[Node] = attrs.Factory(set)

    def visit(self, root: Node) -> Match | None:
        for rewriter in self.selection.enabled if root not in self.refused else ():
            if root.op not in rewriter.root:
                continue
            try:
                if match := rewriter.match(root):
                    self._accept(rewriter, root, match)
                    return match
            except NearMiss as miss:
                self._note(rewriter, miss.at or root, miss)
            except hwabs.HwabsError:
                raise
            except Exception as error:
                message = f"the rewriter {rewriter.name!r} failed at {root}: {cause_text(error)}"
                raise hwabs.PluginError(message) from error
        return None

    def report(self) -> Report:
        names = [name for name, _ in self.patterns]
        # A try from a later root may have failed at a pattern that was matched after all.
        misses = [
            miss
            for (node, _), miss in self.near_misses.items()
            if (miss.rewriter, node) not in self.covered
        ]
        return Report(
            matches={name: names.count(name) for name in self.selection.names},
            fused=tuple(each for each in reversed(self.findings) if not each.slower),
            not_fused=tuple(each for each in reversed(self.findings) if each.slower),
            near_misses=tuple(reversed(misses)),
        )

    def _accept(self, rewriter: Rewriter, root: Node, match: Match) -> None:
        slower = None if rewriter.name in self.selection.forced else match.slower
        self.patterns.update((match.contains or {rewriter.name: root}).items())
        self.covered.update(part for part in match.contains.items() if part[1] is not root)
        place = self.function.location(root)
        self.findings.append(Finding(rewriter.name, str(root), place, match.description, slower))
        if not slower:
            self.function.replace(root, match.replacement, match.operands)

    def _note(self, rewriter: Rewriter, node: Node, miss: NearMiss) -> None:
        finding = Finding(rewriter.name, str(node), self.function.location(node), str(miss))
        self.near_misses.setdefault((node, str(miss)), finding)
        if miss.final:
            self.refused.add(node)

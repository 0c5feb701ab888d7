"""Checks that need every plugin at once: name clashes, and kernels that misname an op."""

from collections.abc import Mapping

from hwabs._kernels import Kernel
from hwabs._plugins.plugin import Plugin, Standing
from hwabs._schema.binding import Form
from hwabs.errors import PluginError
from hwabs.targets import canonical
from hwabs.text import did_you_mean, looks_misspelt


def settle(plugins: list[Plugin]) -> tuple[list[Plugin], dict[tuple[str, str], str]]:
    """Fail each plugin that takes another's name or misnames an op.

    Also gives the names that are left to neither claimant, each with the reason.
    """
    ops = {canonical(form.op.name): form for plugin in plugins[::-1] for form in plugin.ops}
    owners: dict[tuple[str, str], Plugin] = {}
    settled, contested = [], {}
    for plugin in plugins:
        claims = _claims(plugin) if plugin.status == "loaded" else []
        for claim in claims:
            # Between two installed packages, picking one would change results without a word.
            owner = owners.get(claim)
            if owner and owner.standing is plugin.standing is Standing.INSTALLED:
                contested[claim] = f"{_clash(claim, owner, plugin)}; disable one in plugins.toml"
        try:
            _check_claims(plugin, claims, owners)
            for kernel in plugin.kernels:
                _check_kernel(plugin, kernel, ops, [f.op.name for f in plugins[0].ops])
        except PluginError as error:
            settled.append(plugin.failed(error))
        else:
            owners.update(dict.fromkeys(claims, plugin))
            settled.append(plugin)
    return settled, contested


def _claims(plugin: Plugin) -> list[tuple[str, str]]:
    targets = [canonical(target.name) for target in plugin.targets]
    if targets and plugin.name not in targets:
        targets.append(plugin.name)  # it selects the first target
    return [
        ("plugin", plugin.name),
        *(("target", name) for name in targets),
        *(("op", canonical(form.op.name)) for form in plugin.ops),
        *(("command", name) for name in plugin.commands),
        *(("rewriter", rewriter.name) for rewriter in plugin.rewriters),
    ]


def _check_claims(
    plugin: Plugin, claims: list[tuple[str, str]], owners: Mapping[tuple[str, str], Plugin]
) -> None:
    for kind, name in claims:
        if claims.count((kind, name)) > 1:
            raise PluginError(f"plugin {plugin.name!r} gives the {kind} name {name!r} twice")
        if owner := owners.get((kind, name)):
            raise PluginError(_clash((kind, name), owner, plugin))


def _clash(claim: tuple[str, str], first: Plugin, second: Plugin) -> str:
    remedy = "; hwabs.unregister removes the first" if first.standing is Standing.REGISTERED else ""
    return (
        f"the {claim[0]} name {claim[1]!r} is claimed by both plugin {first.name!r} "
        f"({first.origin}) and plugin {second.name!r} ({second.origin}){remedy}"
    )


def _check_kernel(
    plugin: Plugin, kernel: Kernel, ops: Mapping[str, Form], built_in: list[str]
) -> None:
    if not (kernel.targets or plugin.targets):
        raise PluginError(f"its {kernel.op} kernel has no target: give hwabs_targets or targets=")
    name = canonical(kernel.op)
    if name not in ops:
        # Any other name, such as layer_norm_grad, may be the op of an absent plugin.
        if looks_misspelt(name, [op for op in built_in if op not in name]):
            raise PluginError(f"a kernel is for the unknown op {name!r}. {did_you_mean(name, ops)}")
        return
    arrays = ops[name].arrays
    strided = () if isinstance(kernel.strided, bool) else kernel.strided
    for argument in (*kernel.dtypes_by_argument(arrays[0]), *strided):
        if argument not in arrays:
            hint = did_you_mean(str(argument), arrays)
            raise PluginError(f"its {name} kernel names the unknown array {argument!r}. {hint}")

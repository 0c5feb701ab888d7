"""Checks that need every plugin at once: name clashes, and kernels that misname an op."""

from collections.abc import Mapping

from hwabs._kernels import Kernel
from hwabs._plugins.config import Config
from hwabs._plugins.op_names import OpsByName, op_of_kernel, ops_by_name
from hwabs._plugins.plugin import Plugin, Standing
from hwabs._schema.schema import Schema
from hwabs.errors import PluginError
from hwabs.targets import canonical
from hwabs.text import did_you_mean, looks_misspelt


def settle(plugins: list[Plugin]) -> tuple[list[Plugin], dict[tuple[str, str], str]]:
    """Fail each plugin that takes another's name or misnames an op.

    Also gives the names that are left to neither claimant, each with the reason.
    """
    ops, by_name = ops_by_name(plugins), {plugin.name: plugin for plugin in plugins[::-1]}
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
                _check_kernel(plugin, kernel, op_of_kernel(kernel.op, plugin, ops, by_name), ops)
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
        *(("op", s.full_name if s.is_built_in else s.name) for s in plugin.ops),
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


def _check_kernel(plugin: Plugin, kernel: Kernel, schema: Schema | None, ops: OpsByName) -> None:
    if not (kernel.targets or plugin.targets):
        raise PluginError(f"its {kernel.op} kernel has no target: give hwabs_targets or targets=")
    name = canonical(kernel.op)
    if schema is None:
        # Any other name, such as layer_norm_grad, may be the op of an absent plugin.
        built_in = {found[0].name for found in ops.values() if found[0].is_built_in}
        if looks_misspelt(name, [op for op in built_in if op not in name]):
            hint = did_you_mean(name, sorted(built_in))
            raise PluginError(f"a kernel is for the unknown op {name!r}. {hint}")
        return
    arrays = schema.arrays
    strided = () if isinstance(kernel.strided, bool) else kernel.strided
    for argument in (*kernel.dtypes_by_argument(arrays[0]), *strided):
        if argument not in arrays:
            hint = did_you_mean(str(argument), arrays)
            raise PluginError(f"its {name} kernel names the unknown array {argument!r}. {hint}")


def misspelt_setting(plugins: list[Plugin], config: Config) -> str | None:
    """Settings for an absent plugin whose name is nearly another's were meant for that other."""
    unmentioned = sorted({plugin.name for plugin in plugins} - set(config.plugins))
    for plugin in plugins:
        if plugin.status == "missing" and looks_misspelt(plugin.name, unmentioned):
            return (
                f"{config.path}: [hwabs.plugins.{plugin.name}] names no installed plugin. "
                + did_you_mean(plugin.name, unmentioned)
            )
    return None

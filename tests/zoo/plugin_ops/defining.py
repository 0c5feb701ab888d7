"""Short ways to write the ops and kernels of this section."""

import inspect
from functools import cache, partial

import numpy as np

import hwabs
from tests.zoo.specimens import add, returning

OPS = {}


def op(outputs, *examples, framework=None, **members):
    """An op from its reference. An example is a function of `randn` and a generator."""

    def define(function):
        def cases(target, dtype, rng):
            def randn(*shape):
                return rng.normal(size=shape)

            for name, example in zip(("plain", "other"), examples, strict=False):
                yield name, *example(randn, rng)

        name = f"zoo_{function.__name__}"
        own = {"name": name, "signature": inspect.signature(function)}
        methods = {"reference": function, "cases": cases, "outputs": outputs}
        if framework:
            own["framework_reference"] = (framework, function)
            methods["reference"] = {"torch": on_torch, "jax": on_jax}[framework](function)
        own |= {key: staticmethod(method) for key, method in methods.items() if method}
        OPS[name] = type(name, (hwabs.BaseOp,), own | members)()
        return name

    return define


def kernels(name, *, honest=("",), buggy=(), **options):
    """One kernel for each way, which the function gets as its first argument."""

    def define(function):
        for is_buggy, ways in ((False, honest), (True, buggy)):
            for way in ways:
                run = returning(lambda target, *a, way=way, **k: function(way, *a, **k))
                label = "_".join(filter(None, (function.__name__, way)))
                add(label, name, run, is_buggy=is_buggy, **options)
        return function

    return define


def from_library(name, label, wrapped, **options):
    add(label, name, returning(lambda target, *a, **k: wrapped(*a, **k)), is_buggy=False, **options)


def on_torch(function):
    def call(*arrays, **attributes):
        import torch

        def tensor(array):
            if array is not None and array.dtype.name == "bfloat16":
                return torch.from_numpy(array.astype(np.float32)).bfloat16()
            return None if array is None else torch.from_numpy(array.copy())

        def array(result):
            return (result.float() if result.dtype == torch.bfloat16 else result).detach().numpy()

        found = function(*map(tensor, arrays), **attributes)
        return tuple(map(array, found)) if isinstance(found, tuple) else array(found)

    return call


def on_jax(function):
    @cache
    def compiled(**attributes):
        import jax

        return jax.jit(partial(function, **attributes))

    def call(*arrays, **attributes):
        import jax

        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, compiled(**attributes)(*arrays))

    return call


def like_first(x, *others, **attributes):
    return x


def per_row(x, *others, **attributes):
    return hwabs.ArraySpec(x.shape[:-1], x.dtype)


def cut_to_tf32(array):
    """A float32 array with 11 bits of each value."""
    if array.dtype != np.float32:
        return array
    return (np.ascontiguousarray(array).view(np.uint32) & 0xFFFFE000).view(np.float32)

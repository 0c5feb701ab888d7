"""Our own backends, tested as a stranger's would be. `make conform` runs them all at standard."""

from hwabs.conformance import conformance_tests

FIRST = ["cpu", "ipu_mk2", "ascend_910b1"]
OTHERS = [
    *("reference", "ipu_mk1", "ipu_bow", "ipu_c600"),
    *("ascend_910b2", "ascend_910b3", "ascend_910b4", "ascend_310p", "ascend_950"),
]

test_first_targets = conformance_tests(FIRST, timeout=300)
test_other_targets = conformance_tests(OTHERS, level="quick", timeout=300)

"""`hwabs.check`: the suite for one plain function, with no plugin to write."""

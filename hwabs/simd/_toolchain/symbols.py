"""The names through which compiled code and the linker find each other."""

ENTRY_SYMBOL = "hwabs_entry"
POOL_SYMBOL = "hwabs_pool"
ARRAY_TYPE_SYMBOL = "hwabs_array_type"

"""The last operand of a custom call: the loops that it runs, as a matrix of 64-bit integers.

A loop is a row: its extent, then its stride in the source, the ids and the mask, in elements.
Rewritten modules store this matrix, so a change here needs a new version in `targets`.
"""

EXTENT, SOURCE, IDS, MASK = range(4)
FIELDS = 4

# Where each row starts. BOUNDS has the lowest and highest mask value kept, OFFSETS the first
# element read of each operand. The loops over bags come last, innermost first.
BOUNDS, OFFSETS, ROWS, SLOTS, COLUMNS, BAGS = range(0, 6 * FIELDS, FIELDS)

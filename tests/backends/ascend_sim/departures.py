"""Every recorded vector that the simulator does not reproduce, under the reason why.

The tests fail if any other vector differs, or if one of these does not.
"""


def _ids(prefix, numbers):
    return {f"{prefix}-{int(number):04}" for number in numbers.split()}


# The vendor multiplies negative dimensions like any others. We refuse them.
NEGATIVE_SIZE = _ids(
    "cyc", "158 175 189 271 322 330 374 429 441 442 446 466 478 489 493 578 619"
) | _ids("nrm", "79 162 206 363")

# With no elements and no latency, the vendor's cost is negative. Ours is 0.
NEGATIVE_COST = _ids("cyc", "273")

# The vendor's scratch sizes wrap at 2**32. Ours are exact.
SCRATCH_WRAPS = _ids(
    "nrm",
    """15 33 34 57 66 75 78 94 95 106 115 146 159 211 215 237 243 249 254 287 311 318 321 343 351
    371 377 386 393 402 459 462 469 491 518 519 522 537 541 563 583 586 589""",
)

# The vendor's batch ranges wrap at 2**31. Ours are exact.
BATCHES_WRAP = _ids(
    "seg", "7 13 75 171 175 238 266 277 287 306 373 445 483 493 526 546 554 570 589 590"
)

# The vendor writes past its arrays of 50 cores. We use every core.
OVER_50_CORES = _ids("seg", "41 74 135 145 211 241 273 305 321 330 478 509 523")

# Under 448 bytes of UB, the vendor's buffers are empty or their size wraps. Our plan does not fit.
TINY_UB = _ids("seg", "90 207 437 479 499 549 583")

# The vendor tiles for a chip with no cores or no UB. We refuse to make such a target.
NO_MACHINE = _ids("seg", "73 121 542")

# The vendor tiles integers, though it has no kernel for them. The op refuses them.
INTEGER_INPUT = _ids("seg", "11 31 51 169 237 274 355 359 555")

# The vendor's kernel never ends. Ours does, under the same tiling.
NEVER_ENDS = _ids("trc", "89 102 105")

# The vendor's last copy_in of a stripe reads past the input. Ours copies fewer elements.
READS_PAST_INPUT = _ids(
    "trc", "0 2 6 9 17 26 31 33 58 62 63 64 66 75 81 91 98 112 113 116 121 131 139 144 145 151"
)

# The vendor's move writes 8 floats past its buffer. Ours moves fewer elements.
MOVES_PAST_BUFFER = _ids("trc", "31 112 116")

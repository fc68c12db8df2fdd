from lazyframe.backends.cuda import jobs, launches, products, rules, scatter, schedule, tiles
from lazyframe.compiler import blocking, fusion, lowering


def shrink(patch):
    """Make the back end treat small arrays as it does large ones."""
    small = {
        blocking: {"PREFIX_BLOCK": 3, "LEAST_PREFIX_BLOCKS": 2},
        fusion: {"LEAST_SHARED_BYTES": 0},
        lowering: {"LEAST_CUT": 0},
        jobs: {"FULL_GPU": 256, "SMALL_PASS": 0, "NARROW_POSITIONS": 200},
        launches: {"MOST_SERIAL_BLOCKS": 1, "MOST_BLOCKS_BEFORE_A_READ": 2, "MOST_COPIES": 1},
        products: {"LARGEST_OWN": 0, "LEAST_SIDE": 2},
        rules: {"LEAST_TURNED_SCAN": 16},
        scatter: {"MOST_IN_ORDER": 0, "SPARSE": 1},
        schedule: {"LEAST_SERIAL_SCANS": 8},
        tiles: {"TILE_STEPS": 24, "LONGEST_ROW": 64, "ENOUGH_BLOCKS": 4, "DEEPEST_COLUMN": 2},
    }
    small[tiles]["SCRATCH_BYTES"] = 256
    for module, values in small.items():
        for name, value in values.items():
            patch.setattr(module, name, value)

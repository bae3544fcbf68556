import numpy as np
from records import Array, Case, Record, checking

PAIRS = [Case(Array(5, 37), Array(5, 37)), Case(Array(3, 1, 4), Array(2, 1)), Case(Array(), Array(0, 3))]

RECORDS = [
    Record("add", np.add, PAIRS, ("float32", "bfloat16", "int64", "complex64")),
    Record("mul", np.multiply, PAIRS, ("float32", "int8"), order=2),
    Record("exp", np.exp, [Case(Array(5, 37)), Case(Array()), Case(Array(0))], order=2),
]

test_record = checking(RECORDS)

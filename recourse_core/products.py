"""A matrix product in which a row's result does not depend on the other rows, nor on its place among them.

BLAS does not offer that: even at a fixed shape, OpenBLAS rounds a single-precision row differently by its position,
and a thousand optimiser steps blow the last bit up. Here every entry is one chain of multiply-adds, in one order.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recourse_core.arrays import Floats
from recourse_core.compiled import compiler

# A tile of 6 x 16 single-precision sums fills 12 of the 16 vector registers of AVX2.
TILE_ROWS = 6
TILE_COLUMNS = 16


def padded(size: int, tile: int) -> int:
    """`size`, rounded up to whole tiles."""
    return -(-size // tile) * tile


def packed(matrix: Floats) -> Floats:
    """`matrix` as panels of `TILE_COLUMNS` columns, filled up with zeros."""
    inputs, outputs = matrix.shape
    wide = np.pad(matrix, ((0, 0), (0, padded(outputs, TILE_COLUMNS) - outputs)))
    return np.ascontiguousarray(wide.reshape(inputs, -1, TILE_COLUMNS).transpose(1, 0, 2))


@compiler()
def product(rows: Floats, panels: Floats, first: int = 0) -> Floats:
    """rows[:, first:] @ matrix, for a `packed` matrix and whole tiles of rows. Spare columns of `rows` are ignored."""
    if len(rows) % TILE_ROWS or rows.shape[1] - first < panels.shape[1]:
        raise ValueError("the rows do not fit the matrix")
    result = np.empty((len(rows), len(panels) * TILE_COLUMNS), dtype=rows.dtype)
    for panel in range(len(panels)):
        weights = panels[panel]
        for row in range(0, len(rows), TILE_ROWS):
            _tile(rows, weights, result, row, panel * TILE_COLUMNS, first)  # type: ignore[call-arg]
    return result


@intrinsic
def _tile(_: Any, rows: Any, weights: Any, result: Any, row: Any, column: Any, first: Any) -> Any:
    """result[row:, column:] = rows[row:, first:] @ weights, for one tile. Numba alone would spill the sums."""
    if rows.dtype != weights.dtype or rows.layout != "C" or weights.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, out = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3))
        first_row, first_column, first_input = arguments[3:]
        vector = ir.VectorType(context.get_value_type(rows.dtype), TILE_COLUMNS)
        lanes = ir.VectorType(ir.IntType(32), TILE_COLUMNS)

        def at(array: Any, line: Any, place: Any) -> Any:
            """The address of array[line, place]."""
            return builder.gep(
                array.data, [builder.add(builder.mul(line, builder.extract_value(array.shape, 1)), place)]
            )

        lines = [builder.add(first_row, cgutils.intp_t(offset)) for offset in range(TILE_ROWS)]
        # One vector of sums for each row. Each input adds its value, copied to every lane, times its row of weights.
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in lines]
        with cgutils.for_range(builder, builder.extract_value(right.shape, 0)) as loop:
            factors = builder.load(
                builder.bitcast(at(right, loop.index, cgutils.intp_t(0)), vector.as_pointer()), align=4
            )
            place = builder.add(loop.index, first_input)
            for line, total in zip(lines, sums, strict=True):
                value = builder.insert_element(vector(None), builder.load(at(left, line, place)), ir.IntType(32)(0))
                term = builder.fmul(builder.shuffle_vector(value, value, lanes(None)), factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for line, total in zip(lines, sums, strict=True):
            builder.store(
                builder.load(total), builder.bitcast(at(out, line, first_column), vector.as_pointer()), align=4
            )

    return types.void(rows, weights, result, types.intp, types.intp, types.intp), emit

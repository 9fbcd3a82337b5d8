"""Two sums over a layer's units, written as vector instructions.

They run some hundred times for each person, on a few dozen units. For so short a loop, the code that Numba makes takes
longer to set itself up than to add. Both need single precision, C order and whole tiles of units, and check no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recourse_core.products import TILE_COLUMNS

_TILE = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
# Independent sums, so that a multiply-add need not wait for the one before it.
_CHAINS = 4


class _Emitter:
    """Writes LLVM instructions on tiles of units."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def tile_at(self, array: Any, *offsets: Any) -> Any:
        """The address of the tile that starts at the sum of these offsets into the flat array."""
        address = array.data
        for offset in offsets:
            address = self.builder.gep(address, [offset])
        return self.builder.bitcast(address, _TILE.as_pointer())

    def load(self, array: Any, *offsets: Any) -> Any:
        return self.builder.load(self.tile_at(array, *offsets), align=4)

    def repeated(self, value: Any) -> Any:
        lanes = self.builder.insert_element(_TILE(None), value, ir.IntType(32)(0))
        return self.builder.shuffle_vector(lanes, lanes, ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None))

    def plus_product(self, total: Any, left: Any, right: Any) -> Any:
        return self.builder.fadd(total, self.builder.fmul(left, right, flags=["contract"]), flags=["contract"])

    def total(self, tile: Any) -> Any:
        """Adds halves to each other until one value is left."""
        size = TILE_COLUMNS
        while size := size // 2:
            lanes = ir.VectorType(ir.IntType(32), size)
            halves = [self.builder.shuffle_vector(tile, tile, lanes([*range(at, at + size)])) for at in (0, size)]
            tile = self.builder.fadd(*halves)
        return self.builder.extract_element(tile, ir.IntType(32)(0))


def _are_plain(*arrays: Any) -> bool:
    return all(array.dtype == types.float32 and array.layout == "C" for array in arrays)


@intrinsic
def relu_sum(_: Any, inputs: Any, rows: Any, row: Any, amount: Any, weights: Any) -> Any:
    """weights @ relu(inputs[0] + amount * rows[row]). A NaN survives."""

    def emit(*call: Any) -> Any:
        code = _Emitter(*call)
        builder = code.builder
        inputs, rows, row, amount, weights = code.arguments
        first = builder.mul(row, builder.extract_value(rows.shape, 1))
        amounts = code.repeated(amount)
        total = cgutils.alloca_once_value(builder, _TILE(None))
        units = (cgutils.intp_t(0), weights.nitems, cgutils.intp_t(TILE_COLUMNS))
        with cgutils.for_range_slice(builder, *units) as (unit, _):
            values = code.plus_product(code.load(inputs, unit), amounts, code.load(rows, first, unit))
            values = builder.select(builder.fcmp_ordered("<", values, _TILE(None)), _TILE(None), values)
            builder.store(code.plus_product(builder.load(total), values, code.load(weights, unit)), total)
        return code.total(builder.load(total))

    return (
        (types.float32(inputs, rows, types.intp, types.float32, weights), emit)
        if _are_plain(inputs, rows, weights)
        else None
    )


@intrinsic
def next_tile(_: Any, inputs: Any, count: Any, weights: Any, first: Any, outputs: Any, unit: Any) -> Any:
    """Writes one tile of a layer's inputs at `outputs[unit]`, from `count` values of the layer before.

    From `first` on, `weights` has the tile's biases, and then its weights for each of those values.
    """

    def emit(*call: Any) -> None:
        code = _Emitter(*call)
        builder = code.builder
        inputs, count, weights, first, outputs, unit = code.arguments
        starts = [code.load(weights, first), *[_TILE(None)] * (_CHAINS - 1)]
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), count, cgutils.intp_t(_CHAINS)) as (start, _):
            for chain, total in enumerate(sums):
                at = builder.add(start, cgutils.intp_t(chain))
                value = code.repeated(builder.load(builder.gep(inputs.data, [at])))
                factors = code.load(
                    weights, first, cgutils.intp_t(TILE_COLUMNS), builder.mul(at, cgutils.intp_t(TILE_COLUMNS))
                )
                builder.store(code.plus_product(builder.load(total), value, factors), total)
        result = builder.load(sums[0])
        for total in sums[1:]:
            result = builder.fadd(result, builder.load(total))
        builder.store(result, code.tile_at(outputs, unit), align=4)

    signature = types.void(inputs, types.intp, weights, types.intp, outputs, types.intp)
    return (signature, emit) if _are_plain(inputs, weights, outputs) else None

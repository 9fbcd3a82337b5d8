import numpy as np
import pytest

from recourse_core.products import packed, product


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 17), (50, 16), (200, 199)])
def test_a_row_gets_the_same_bits_wherever_it_stands(inputs, outputs, dtype):
    random = np.random.default_rng(0)
    rows = random.normal(size=(66, inputs)).astype(dtype)
    matrix = random.normal(size=(inputs, outputs)).astype(dtype)
    result = product(rows, packed(matrix))
    assert result[:, :outputs] == pytest.approx(rows @ matrix, abs=1e-4)
    picks = random.permutation(66)[:12]
    assert np.array_equal(product(rows[picks], packed(matrix)), result[picks])


@pytest.mark.parametrize("shape", [(5, 4), (6, 3)])
def test_rows_that_do_not_fit_are_refused_before_any_memory_is_read(shape):
    with pytest.raises(ValueError, match="do not fit"):
        product(np.zeros(shape), packed(np.zeros((4, 2))))

"""pandas' series and tables."""

import numpy as np
import pandas as pd
import pytest

import gust
from gust import GpuVec, Vec2, f32, i32


@gust.struct
class Order:
    price: f32
    count: i32
    is_open: bool


@gust.gpu
def cost(price: f32, count: i32, is_open: bool) -> f32:
    return price * count if is_open else 0.0


@gust.gpu
def cost_of(order: Order) -> f32:
    return cost(order.price, order.count, order.is_open)


@gust.gpu
def difference(pair: Vec2) -> f32:
    return pair.x - pair.y


def orders(kind="plain"):
    table = pd.DataFrame(
        {"count": [2, 3, 2**24 + 1], "is_open": [True, True, False], "price": [1.5, 2, 4]}, [7, 3, 5]
    )
    dtypes = ("int32", "bool", "float32") if kind == "plain" else ("Int32", "boolean", "Float32")
    return table.astype(dict(zip(table, dtypes)))


@pytest.mark.parametrize("kind", ["plain", "nullable"])
def test_columns_are_arrays_and_a_table_is_an_array_of_structs(device, kind):
    table = orders(kind)[::-1]
    assert cost.map(table["price"], table["count"], table["is_open"]).tolist() == [0, 6, 3]
    assert cost_of.map(table).tolist() == [0, 6, 3]
    assert GpuVec.from_numpy(table, Order).to_numpy()["count"].tolist() == [2**24 + 1, 3, 2]


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_a_table_of_one_dtype_is_an_array_of_rows(device, dtype):
    assert difference.map(pd.DataFrame({"a": [5, 7], "b": [1, 2]}, dtype=dtype)).tolist() == [4, 5]


@pytest.mark.only_on("cpu")
def test_nan_is_a_number_and_a_categorical_is_its_values(device):
    prices, counts = pd.Series([np.nan, 2], dtype="float32"), pd.Series(np.int32([30, 10]), dtype="category")
    np.testing.assert_array_equal(cost.map(prices, counts, True), [np.nan, 20])


@pytest.mark.parametrize("column", ["price", "count", "is_open"])
@pytest.mark.only_on("cpu")
def test_a_missing_value_is_refused(device, column):
    table = orders("nullable")
    table.loc[3, column] = pd.NA
    with pytest.raises(gust.ArgumentError, match=f"'{column}' of cost.map has missing values.*fillna"):
        cost.map(table["price"], table["count"], table["is_open"])
    with pytest.raises(gust.ArgumentError, match=f"has a column '{column}' that has missing values"):
        cost_of.map(table)


@pytest.mark.only_on("cpu")
def test_a_table_that_does_not_fit_is_refused_with_the_cause(device):
    with pytest.raises(gust.ArgumentError, match="has columns of float32 and int32"):
        difference.map(orders()[["price", "count"]])
    with pytest.raises(gust.ArgumentError, match="field 'price' holds float64"):
        cost_of.map(orders().astype({"price": "float64"}))
    with pytest.raises(gust.ArgumentError, match="has the fields"):
        cost_of.map(orders().drop(columns="price"))


@pytest.mark.parametrize("kind", ["plain", "nullable"])
@pytest.mark.only_on("cpu")
def test_a_write_never_bypasses_copy_on_write(device, kind):
    table = orders(kind)
    sharer = table.copy(deep=False)
    with pytest.raises(gust.ArgumentError, match="this Series does not let its memory be written in place"):
        cost.map(9, [1, 1, 1], True, out=table["price"])
    assert table.equals(orders(kind)) and sharer.equals(orders(kind))

import numpy as np

from deadpan.preprocessing.context import pool_context
from deadpan.preprocessing.windows import batch_windows, pool_windows


def test_windows_are_bucketed_by_length_and_pooled_by_token_count():
    batches = batch_windows([[[7]], [[1, 1, 1], [5]], [[2, 2]]], batch_size=2)
    assert [list(map(len, batch.windows)) for batch in batches] == [[3, 2], [1, 1]]
    outputs = [np.array([[window[0]] for window in batch.windows], np.float32) for batch in batches]
    assert pool_windows(batches, outputs, text_count=3).tolist() == [[7], [2], [2]]


def test_parent_weighs_twice_as_much_as_the_grandparent():
    assert pool_context(np.array([[3.0], [0.0]])).tolist() == [2.0]
    assert pool_context(np.array([[3.0]])).tolist() == [3.0]


def test_token_budget_shrinks_only_batches_of_long_windows():
    lengths = [9, 4, 4, 4, 1, 1, 1, 1, 0]
    batches = batch_windows([[[0] * length] for length in lengths], batch_size=3, token_budget=8)
    assert [list(map(len, batch.windows)) for batch in batches] == [[9], [4, 4], [4, 1], [1, 1, 1], [0]]

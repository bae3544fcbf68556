import numpy as np
import pytest
from records import Array, Case, Record, assert_matches, check_gradients, checking, wide

import rushlight as rl
from rushlight.nn.functional import scaled_dot_product_attention as attention


def attend(query, key, value, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        key, value = (np.repeat(each, query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    if attn_mask is not None:
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores)
    return np.nan_to_num(weights / weights.sum(-1, keepdims=True)) @ value


def heads(queries, keys, width, value_width, batch=(2, 3)):
    return Array(*batch, queries, width), Array(*batch, keys, width), Array(*batch, keys, value_width)


CASES = [
    Case(*heads(9, 7, 4, 3)),
    Case(*heads(150, 150, 33, 70, (2,)), is_causal=True),
    Case(*heads(70, 140, 8, 8), is_causal=True, scale=0.3),
    Case(*heads(80, 9, 8, 1, ()), is_causal=True),
    Case(*heads(67, 69, 5, 6), Array(2, 1, 67, 69, dtype="bool")),
    Case(*heads(9, 4, 5, 6), Array(9, 1, dtype="bool")),
    Case(*heads(9, 4, 5, 6), Array(3, 1, 4)),
    Case(*heads(1, 9, 5, 6)),
    Case(*heads(4, 0, 5, 6)),
    Case(Array(2, 4, 5, 3), Array(1, 2, 6, 3), Array(2, 2, 6, 3), enable_gqa=True),
    Case(*heads(2, 300, 37, 70), Array(2, 1, 2, 300, dtype="bool")),
    Case(*heads(2, 3, 4, 5), is_causal=True),
    Case(*heads(7, 131, 20, 3), Array(131)),
    Case(Array(2, 20, 1, 19), Array(2, 2, 140, 19), Array(2, 2, 140, 5), Array(20, 1, 140), enable_gqa=True),
    Case(Array(12, 1, 3), Array(2, 6, 3), Array(3, 6, 3), Array(1, 1, 6, dtype="bool"), enable_gqa=True),
    Case(Array(3, 1, 3), Array(1, 6, 3), Array(1, 6, 3), is_causal=True),
    Case(*heads(530, 90, 3, 5, (2,)), is_causal=True),
]

test_record = checking([Record("nn.functional.scaled_dot_product_attention", attend, CASES, ("float32", "bfloat16"))])


def drawn(arrays, dtype="float64"):
    random = np.random.default_rng(0)
    return [each.draw(random, dtype) for each in arrays]


def test_second_derivatives_of_self_attention():
    check_gradients(lambda x: attention(x, x, x, is_causal=True), drawn([Array(2, 5, 4)]), order=2)


@pytest.mark.parametrize("queries", [2, 9])
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_query_that_sees_nothing_has_zero_weights_and_finite_gradients(create_graph, queries):
    inputs = [each.requires_grad_() for each in drawn(heads(queries, 5, 3, 3), "float32")]
    result = attention(*inputs, rl.arange(queries).view(-1, 1) != 1)
    assert not wide(result)[:, :, 1].any()
    for gradient in rl.autograd.grad(result[:, :, :1].sum(), inputs, create_graph=create_graph):
        assert np.isfinite(wide(gradient)).all()


def test_dropout_is_that_of_the_whole_weights():
    query, key, value = inputs = drawn(heads(70, 75, 4, 4))

    def dropped(*inputs):
        rl.manual_seed(3)
        return attention(*inputs, dropout_p=0.3)

    rl.manual_seed(3)
    expected = rl.nn.functional.dropout((query @ key.mT / 2).softmax(-1), 0.3) @ value
    assert_matches(dropped(*inputs), expected, 100)
    check_gradients(dropped, inputs, order=2)


def test_heads_of_one_projection_merge_without_a_copy():
    query = rl.ones(2, 9, 3, 4).transpose(1, 2)
    assert attention(query, query, query).transpose(1, 2).is_contiguous()


def test_bad_input():
    query = rl.ones(2, 4, 3)
    with pytest.raises(RuntimeError, match=r"scaled_dot_product_attention\(\): .*do not fit"):
        attention(query, rl.ones(2, 4, 5), query)
    with pytest.raises(RuntimeError, match="attn_mask must be bool"):
        attention(query, query, query, rl.ones(4, 4, dtype=rl.int64))
    with pytest.raises(RuntimeError, match="do not broadcast"):
        attention(query, query, query, rl.ones(4, 5))


@pytest.mark.parametrize("queries", [1, 40])
def test_scores_far_apart_and_masks_of_the_lowest_number(queries):
    query, key, value = drawn(heads(queries, 90, 8, 5), "float32")
    mask = rl.zeros(90).masked_fill(rl.arange(90) % 3 == 0, rl.finfo(rl.float32).min)
    value[:, :, ::3] = 1e30
    expected = attend(wide(query) * 30, wide(key), wide(value), wide(mask))
    np.testing.assert_allclose(wide(attention(query * 30, key, value, mask)), expected, atol=1e-3)


@pytest.mark.parametrize("queries", [2, 40])
def test_nan_reaches_only_the_queries_that_see_it(queries):
    query, key, value = drawn(heads(queries, 50, 8, 5, ()), "float32")
    key[1, 3] = rl.nan
    result = attention(query, key, value, is_causal=True)
    assert result[0].isfinite().all()
    assert result[1:].isnan().all()


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("hidden", [None, -np.inf, -1e9])
@pytest.mark.parametrize("kind", ["diagonal", "padding"])
def test_keys_that_a_mask_hides_from_a_whole_block(kind, hidden, is_causal):
    inputs = drawn(heads(100, 140, 5, 6, (2, 1)))
    lengths = rl.arange(1, 101).view(-1, 1) if kind == "diagonal" else rl.tensor([3, 71]).view(2, 1, 1, 1)
    seen = rl.arange(140) < lengths
    mask = seen if hidden is None else rl.where(seen, 0.0, hidden)
    expected = attend(*map(wide, inputs), seen.numpy(), is_causal)
    np.testing.assert_allclose(wide(attention(*inputs, mask, is_causal=is_causal)), expected, atol=1e-12)
    check_gradients(lambda *inputs: attention(*inputs, mask, is_causal=is_causal), inputs)


def test_a_score_can_outweigh_its_mask():
    query, key, value = rl.ones(40, 1), rl.zeros(90, 1), rl.arange(90.0).view(-1, 1)
    key[-1] = 2e9
    assert attention(query, key, value, rl.where(rl.arange(90) < 5, 0.0, -1e9)).eq(89).all()

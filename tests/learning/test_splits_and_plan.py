from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acnn_ray.core import seeds
from acnn_ray.core.errors import InputError
from acnn_ray.distributed.cluster import Size
from acnn_ray.distributed.plan import Piece, Stream
from acnn_ray.distributed.resources import training_workers
from acnn_ray.learning.settings import Split, Training
from acnn_ray.learning.splits import split_groups


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 2)), min_size=1), st.integers(0, 9))
def test_no_group_is_in_two_splits_whatever_the_order(rows, seed):
    groups, strata = np.array(rows, np.uint64).T
    trains = [True, True, False]
    seen = split_groups(groups, strata, trains, Split(), seed)
    assert not set(seen.train) & set(seen.validation)
    np.testing.assert_equal(split_groups(groups[::-1], strata[::-1], trains, Split(), seed), seen)


def test_the_papers_split_is_exact_in_each_class():
    groups, strata = (
        seeds.scramble(np.arange(135_000)),
        np.repeat([0, 1, 2], [60_000, 60_000, 15_000]),
    )
    seen = split_groups(groups, strata, [True, True, False], Split(), 0)
    assert np.bincount(strata[np.isin(groups, seen.train)], minlength=3).tolist() == [
        30_000,
        30_000,
        0,
    ]
    assert np.bincount(strata[np.isin(groups, seen.validation)]).tolist() == [10_000, 10_000, 5000]


@given(
    st.lists(st.lists(st.integers(1, 40), min_size=1, max_size=6), min_size=1, max_size=3),
    st.integers(1, 12),
)
def test_dealing_uses_each_row_once_in_even_blocks(sizes, blocks):
    strata = [[Piece(s, i, 0, n) for i, n in enumerate(own)] for s, own in enumerate(sizes)]
    hands = Stream(np.zeros(0), strata).dealt(blocks, np.random.default_rng(0))
    rows = [
        [(p.shard, p.row_group, r) for p in hand for r in range(p.start, p.stop)] for hand in hands
    ]
    expected = [(p.shard, p.row_group, r) for own in strata for p in own for r in range(p.stop)]
    assert sorted(row for hand in rows for row in hand) == expected
    assert np.ptp([len(hand) for hand in rows]) <= 1
    # The schedule counts on every block having rows while there are as many rows as blocks.
    assert all(rows[: len(expected)])
    for stratum in range(len(sizes)):
        assert np.ptp([Counter(row[0] for row in hand)[stratum] for hand in rows]) <= 1


@pytest.mark.parametrize("cpus", [1, 2, 3, 64])
@pytest.mark.parametrize("asked", [None, 1, 2])
def test_workers_leave_room_for_ray_data(cpus, asked):
    workers = training_workers(Training(workers=asked), Size(cpus, 0, cpus))
    assert workers.count == (asked or min(cpus, 2))
    assert 0 < workers.count * workers.cpus < cpus


def test_each_gpu_gets_a_worker():
    workers = training_workers(Training(), Size(64, 8, 32))
    assert (workers.count, workers.gpu, workers.feeders) == (8, True, 7)
    assert not training_workers(Training(device="cpu"), Size(64, 8, 32)).gpu


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({"workers": 64}, Size(2, 0, 2)),
        ({"workers": 2}, Size(8, 1, 8)),
        ({"device": "gpu"}, Size(2, 0, 2)),
    ],
)
def test_an_impossible_request_is_refused(settings, size):
    with pytest.raises(InputError, match=r"train\.(workers|device)"):
        training_workers(Training(**settings), size)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from softrules.evaluation.splits import build_splits, build_validation_rows, compute_fold_groups
from tests.datasets import build_training_dataset


def make_dataset(labels, **roles):
    return build_training_dataset(np.sqrt(np.arange(len(labels)))[:, None], labels, **roles)


def make_splits(dataset, seed):
    return build_splits(build_validation_rows(dataset), seed)


@given(st.integers(0, 99), st.sampled_from([None, 12, 300]), st.sampled_from([None, 2, 7, 500]))
def test_training_and_test_sets_share_no_row_or_group_and_are_ordered_in_time(
    seed, group_count, time_count
):
    rng = np.random.default_rng(seed)
    groups = group_count and rng.integers(group_count, size=400)
    times = time_count and rng.integers(time_count, size=400).astype(float)
    dataset = make_dataset(rng.integers(3, size=400), groups=groups, times=times)
    pairs = make_splits(dataset, seed).index_pairs
    tested = np.concatenate([test for _, test in pairs])
    assert len(set(tested)) == len(tested) > 0
    for train, test in pairs:
        assert set(train).isdisjoint(test)
        assert groups is None or set(groups[train]).isdisjoint(groups[test])
        assert times is None or times[train].max() < times[test].min()


def test_large_table_is_split_once():
    method, [(train, test)], _ = make_splits(make_dataset(np.arange(20_000) % 2), 0)
    assert (str(method), len(train), len(test)) == ("one split", 16_000, 4000)


def test_duplicates_are_distinguished_from_chance_matches():
    rng = np.random.default_rng(0)

    def count_groups(X, y):
        codes = compute_fold_groups(build_training_dataset(X, y))
        return codes is not None and len(set(codes))

    dense, level = rng.integers(2, size=(2000, 6)), rng.integers(10, size=(1000, 1))
    assert not count_groups(dense, dense[:, 0] ^ dense[:, 1])
    assert not count_groups(level * [1, 2, 3, 4], rng.random(1000) < level[:, 0] / 9)
    sites = rng.normal(size=(80, 4))[rng.integers(80, size=800)]
    assert not count_groups(sites, rng.integers(2, size=800))
    coded = rng.integers(4, size=(200, 7))
    assert 190 < count_groups(coded.repeat(5, axis=0), rng.integers(2, size=200).repeat(5)) <= 200
    # A rare class that was oversampled.
    indices = np.r_[np.arange(500), np.arange(20).repeat(24)]
    assert count_groups(rng.normal(size=(500, 3))[indices], indices < 20) == 500


def test_duplicates_merge_their_groups():
    X = np.random.default_rng(0).normal(size=(40, 3))
    X[4] = X[0]
    codes = compute_fold_groups(
        build_training_dataset(X, np.arange(40) % 2, groups=np.arange(40) // 4)
    )
    assert codes.tolist() == (np.arange(40) // 4 - 1).clip(0).tolist()


def test_rare_class_is_stratified_across_many_groups():
    labels = np.arange(3000) % 300 == 0
    pairs = make_splits(make_dataset(labels, groups=np.arange(3000) // 3), 0).index_pairs
    assert [labels[test].sum() for _, test in pairs] == [2] * 5

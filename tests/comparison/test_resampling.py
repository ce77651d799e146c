import numpy as np

from softrules.comparison.resampling import Resampling


def test_training_rows_are_first_three_quarters_of_seeded_permutation():
    train, test = Resampling(5, seed=2).compute_split_indices(np.zeros(10, int), 3)
    assert len(train) == 7
    assert [*train, *test] == np.random.RandomState(5).permutation(10).tolist()


def test_folds_are_stratified_and_test_each_row_once():
    labels, resampling = np.repeat([0, 1, 2], [40, 12, 1]), Resampling(2, folds=4)
    splits = [resampling.compute_split_indices(labels, split) for split in range(len(resampling))]
    for repeat in (splits[:4], splits[4:]):
        assert sorted(row for _, test in repeat for row in test) == list(range(53))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(53))
        assert np.bincount(labels[test])[:2].tolist() == [10, 3]
    assert set(splits[0][1]) != set(splits[4][1])


def test_grouped_split_is_disjoint_and_tests_quarter_of_rows():
    groups = np.random.default_rng(0).integers(0, 100, 400)
    for resampling in (Resampling(4), Resampling(1, folds=4)):
        for split in range(4):
            train, test = resampling.compute_split_indices(groups % 2, split, groups)
            assert set(groups[train]).isdisjoint(groups[test])
            assert len(train) + len(test) == 400 and 75 < len(test) < 125

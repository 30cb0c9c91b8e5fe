import pytest

from sklearn_noisy.search import Progress


@pytest.mark.parametrize(("bound", "last"), [(False, " 25%"), (True, "100%")])
def test_work_that_ends_early_fills_only_a_bar_whose_total_is_a_bound(bound, last, capsys):
    with Progress("Work", verbose=1, bound=bound) as progress:
        progress.show(1, 4)
    assert capsys.readouterr().err.split("\r")[-1].startswith(f"Work: {last}")

import re

import pytest

from sklearn_noisy.encoding.binarize._numerals import refuse_numbers_as_text

AGES = [str(age) for age in range(20, 70)]


@pytest.mark.parametrize(
    ("texts", "cell"),
    [([*AGES, gap], gap) for gap in ["?", "-", "NA", "n/a", " ", "#N/A", "<5", "refused"]]
    + [
        (["0", "1", "?"], "?"),
        (["$1,234.50", "$12.00", "$7.25"], "$1,234.50"),
        (["12.5%", "3%", "-0.1 %"], "12.5%"),
        (["1.234,50 €", "2,00 €", "(3,00 €)"], "1.234,50 €"),
        ([*AGES, "1,234"], "1,234"),
        ([*AGES, "1 234 567"], "1 234 567"),
        ([f"{age},5" for age in AGES], "20,5"),
        ([*map(str, range(5000)), "?"], "?"),
    ],
)
def test_amounts_are_refused_with_their_cell(texts, cell):
    with pytest.raises(TypeError, match=f"'load'.*cell {re.escape(repr(cell))}.*categorical"):
        refuse_numbers_as_text(texts, "load")


@pytest.mark.parametrize(
    "texts",
    [
        AGES,
        ["y", "n", "?"],
        ["+", "-", "?"],
        ["2", "3", "4", "5more"],
        [*map(str, range(1, 23)), "X", "Y"],
        ["0.5", "1.0", "1.5"],
        ["0-9", "10-19", "20-29"],
        [f"2020-01-{day:02}" for day in range(1, 32)],
        [f"10.0.0.{host}" for host in range(50)],
    ],
)
def test_categories_pass(texts):
    assert refuse_numbers_as_text(texts, "kind") is None

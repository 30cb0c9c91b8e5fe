import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("quickstart", "Found: x298 XOR x553 XOR x859 XOR x993"),
        ("hidden_xor", "x12 XOR x188 XOR x208"),
        ("checksum_bit", "true CRC bit of 100.0% of new frames"),
        ("recover_checksum", "CRC-16/IBM-3740"),
        ("address_map", "0x1188000: bit24 XOR bit20 XOR bit19 XOR bit15"),
        ("grid_search", "Best: {'eta': 0.2, 'r': 4}"),
        ("gene_interactions", "(snp137>=1) XOR (snp642>=1"),
        ("plan_storage", "stored bits in 300 coded bits"),
        ("rank_models_by_robustness", "logistic, adapted"),
    ],
)
def test_example_answers_its_question(name, expected, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert expected in capsys.readouterr().out

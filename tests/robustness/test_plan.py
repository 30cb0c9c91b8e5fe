import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_noisy.encoding import FixedPointEncoder
from sklearn_noisy.robustness import FlipRates, RepetitionPlan, noisy_channel

SAVED = Path(__file__).with_name("plan_v1.json").read_text()
SAVED_ROWS = [[1, 5, 0.4], [0, 10, -1.0], [1, 3, 2.0]]
SAVED_BYTES = bytes.fromhex("e0e07c 1ff000 e00ffc")


def random_plan(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(2, size=(30, 9)), rng.normal(size=(30, seed % 3))])
    storage = FixedPointEncoder(rng.integers(1, 33)).fit(X)
    copies = 1 + 2 * rng.integers([1, 4, 100][seed // 3 % 3], size=storage.levels_.n_bits)
    return X, storage, RepetitionPlan(storage.levels_, copies)


@pytest.mark.parametrize("seed", range(18))
def test_packed_bytes_follow_the_documented_layout(seed):
    X, storage, plan = random_plan(seed)
    coded = storage.transform(X).repeat(plan.copies, axis=1)
    data = plan.encode(X)
    assert data == np.packbits(coded, axis=1).tobytes() == plan.encode(sparse.csr_array(X))
    assert np.all(np.abs(plan.decode(data) - X) <= storage.step_ * 0.50001)

    noisy = noisy_channel(data, 0.4, random_state=seed)
    copies = np.unpackbits(plan.split_rows(noisy), axis=1, count=plan.row_bits)
    votes = [group.mean(axis=1) > 0.5 for group in np.split(copies, plan.copies.cumsum()[:-1], 1)]
    reread = RepetitionPlan.from_json(plan.to_json())
    assert reread == plan == pickle.loads(pickle.dumps(plan))
    assert_array_equal(reread.decode(noisy), storage.inverse_transform(np.transpose(votes)))


def test_a_saved_version_1_plan_still_opens():
    plan = RepetitionPlan.from_json(SAVED)
    assert plan.feature_names == ("flag", "count", "größe")
    assert plan.encode(SAVED_ROWS) == SAVED_BYTES
    assert_allclose(plan.decode(SAVED_BYTES), SAVED_ROWS)
    assert RepetitionPlan.from_json(SAVED.encode()) == plan


def test_a_plan_may_be_reformatted():
    text = json.dumps(json.loads(SAVED.replace(".0,", ",")), indent=4, sort_keys=True)
    assert RepetitionPlan.from_json(text) == RepetitionPlan.from_json(SAVED)


def test_a_threshold_is_saved():
    plan = RepetitionPlan(FixedPointEncoder(threshold=2.5).fit([[0, 0]]).levels_, [3, 1])
    reread = RepetitionPlan.from_json(plan.to_json())
    assert_array_equal(reread.decode(reread.encode([[90, 2.4]])), [[3, 2]])


def test_every_truncation_is_refused():
    for length in range(len(SAVED.rstrip())):
        with pytest.raises(ValueError, match="truncated"):
            RepetitionPlan.from_json(SAVED[:length])


def test_damaged_text_is_refused_or_means_the_same():
    rng, plan = np.random.default_rng(0), RepetitionPlan.from_json(SAVED)
    pieces = [*'0123456789-.,:"[]{}e ', "", "null", "true", "NaN", "1e999", "9" * 400, "[]", "\0"]
    messages = []
    for _ in range(3000):
        at = rng.integers(len(SAVED))
        text = SAVED[:at] + pieces[rng.integers(len(pieces))] + SAVED[at + rng.integers(4) :]
        try:
            assert RepetitionPlan.from_json(text) == plan
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 2000
    assert all("plan" in message for message in messages)


@pytest.mark.parametrize(
    "value", [None, True, -1, 2, 1.5, 10**400, "x", [], [[]], {}, [2], [10**30]]
)
def test_any_field_of_the_wrong_kind_is_refused(value):
    for in_column in (False, True):
        for key in json.loads(SAVED)["columns"][1] if in_column else json.loads(SAVED):
            edited = json.loads(SAVED)
            (edited["columns"][1] if in_column else edited)[key] = value
            if edited != json.loads(SAVED):
                with pytest.raises(ValueError, match="plan"):
                    RepetitionPlan.from_json(json.dumps(edited))


def test_refusals_name_their_cause():
    plan = RepetitionPlan.from_json(SAVED)
    with pytest.raises(ValueError, match="format version 2"):
        RepetitionPlan.from_json(SAVED.replace('"version": 1', '"version": 2'))
    with pytest.raises(ValueError, match=r"edited.*checksum"):
        RepetitionPlan.from_json(SAVED.replace("[3]", "[5]"))
    for data in (SAVED_BYTES[:-1], np.zeros((3, 4), np.uint8)):
        with pytest.raises(ValueError, match="wrong width"):
            plan.decode(data)
    with pytest.raises(ValueError, match="wrong width"):
        plan.encode([[0, 5]])
    with pytest.raises(ValueError, match="column 'count' where the plan has 'flag'"):
        plan.encode(pd.DataFrame(SAVED_ROWS, columns=["count", "flag", "größe"]))
    with pytest.raises(ValueError, match="missing cells"):
        plan.encode([[0, 5, np.nan]])
    with pytest.raises(ValueError, match="odd"):
        RepetitionPlan(plan.levels, plan.copies + 1)
    with pytest.raises(ValueError, match="the limit is"):
        RepetitionPlan(plan.levels, plan.copies + 2**30)


def test_values_outside_the_range_never_wrap():
    plan, rows = RepetitionPlan.from_json(SAVED), [[2, 11, -7.0], [0, 2, 0.4]]
    with pytest.raises(ValueError, match=r"^4 of the values.*clip=True"):
        plan.encode(rows)
    assert_allclose(plan.decode(plan.encode(rows, clip=True)), [[1, 10, -1], [0, 3, 0.4]])


def test_the_channel_flips_at_its_rates():
    bits = np.tile([[0, 0, 1, 1]], (40_000, 1))
    eps = FlipRates([0, 0.1, 0.5, 0.5], [0.5, 0.5, 0.3, 0.5])
    noisy = noisy_channel(bits, eps, random_state=0)
    assert_allclose((noisy != bits).mean(axis=0), [0, 0.1, 0.3, 0.5], atol=0.01)
    assert_array_equal(noisy, noisy_channel(bits, eps, random_state=0))
    octets = np.frombuffer(noisy_channel(bytes(20_000), 0.2, random_state=0), np.uint8)
    assert np.unpackbits(octets).mean() == pytest.approx(0.2, abs=0.005)
    assert noisy_channel(b"", 0.1) == b""
    with pytest.raises(ValueError, match="other than 0 and 1"):
        noisy_channel(3 * bits, 0.1)


def test_the_channel_matches_a_series_of_rates_by_name():
    clean = pd.DataFrame(np.zeros((100, 2), int), columns=["a", "b"])
    noisy = noisy_channel(clean, pd.Series({"b": 0.5, "a": 0.0}), random_state=0)
    assert noisy.any().to_dict() == {"a": False, "b": True}


def test_results_too_large_for_memory_are_refused():
    X = sparse.eye_array(400_000, 100_000, format="csr")
    plan = RepetitionPlan(FixedPointEncoder().fit(X).levels_, np.ones(100_000))
    with pytest.raises(ValueError, match=r"5000000000 bytes.*in batches"):
        plan.encode(X)
    with pytest.raises(ValueError, match=r"about 4e\+09 ones"):
        noisy_channel(X, 0.1)

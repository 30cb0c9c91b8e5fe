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
SAVED_2 = Path(__file__).with_name("plan_v2.json").read_text()
SAVED_2_ROWS = pd.DataFrame(
    {"flag": [1, 0, 1], "colour": ["red", "grün", "blue"], "size": [0.5, -1.0, np.nan]}
)
SAVED_2_BYTES = bytes.fromhex("fb6220 00a040 a15390")
each_version = pytest.mark.parametrize("saved", [SAVED, SAVED_2], ids=["1", "2"])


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


def test_a_saved_version_2_plan_still_opens():
    plan = RepetitionPlan.from_json(SAVED_2)
    assert plan.to_json() == SAVED_2
    assert plan.encode(SAVED_2_ROWS) == SAVED_2_BYTES
    rows = pd.DataFrame(plan.decode(SAVED_2_BYTES), columns=plan.feature_names)
    pd.testing.assert_frame_equal(rows, SAVED_2_ROWS, check_dtype=False)


@each_version
def test_a_plan_may_be_reformatted(saved):
    text = json.dumps(json.loads(saved.replace(".0,", ",")), indent=4, sort_keys=True)
    marked = saved.encode("utf-8-sig")
    for each in text, marked, marked.decode(), marked.decode("cp1252"), saved.encode("utf-16"):
        assert RepetitionPlan.from_json(each).to_json() == saved


@pytest.mark.parametrize("seed", range(9))
def test_blocks_and_strides_follow_the_documented_layout(seed):
    (X, storage, plain), rng = random_plan(seed), np.random.default_rng(seed)
    X = np.tile(X, (5, 1))
    first, second, _ = np.array_split(rng.permutation(len(plain.copies)), 3)
    options = {"levels": plain.levels, "copies": plain.copies, "blocks": [(first, 1), (second, 3)]}
    row_bits = RepetitionPlan(**options).row_bits
    stride = rng.choice([n for n in range(2, row_bits) if np.gcd(n, row_bits) == 1])
    plan = RepetitionPlan.from_json(RepetitionPlan(**options, stride=stride).to_json())

    bits = storage.transform(X)
    checks = [block.encode(bits)[:, len(block.bits) :] for block in plan.blocks]
    sequence = np.hstack([bits.repeat(plan.copies, axis=1), *checks])
    coded, places = np.empty_like(sequence), np.arange(row_bits) * stride % row_bits
    coded[:, places] = sequence
    assert plan.encode(X) == np.packbits(coded, axis=1).tobytes()

    # Every copy of as many bits as each block can correct is wrong.
    is_wrong = np.isin(np.arange(bits.shape[1]), [first[0], *second[:3]]).repeat(plan.copies)
    coded[:, places[: len(is_wrong)][is_wrong]] ^= 1
    assert_array_equal(plan.decode(np.packbits(coded, axis=1)), storage.inverse_transform(bits))


def test_check_bits_flip_as_the_worst_bit_of_their_block():
    levels = FixedPointEncoder().fit([[0, 0, 0]]).levels_
    plan = RepetitionPlan(levels, [3, 1, 1], blocks=[([1, 2], 1)], stride=3)
    noisy = noisy_channel(bytes(99), [0, 0, 0.5], plan=plan, random_state=0)
    assert f"{np.bitwise_or.reduce(list(noisy)):08b}" == "00101101"
    columns = noisy_channel(np.zeros((99, 8)), [0, 0, 0.5], plan=plan, random_state=0)
    assert_array_equal(columns.any(axis=0), [0, 0, 0, 0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blocks": [([0, 0], 1)]}, "distinct stored bits"),
        ({"blocks": [([0], 1), ([0, 1], 1)]}, "distinct stored bits"),
        ({"blocks": [([-1], 1)]}, "from 0 to 3"),
        ({"blocks": [([], 1)]}, "No BCH block"),
        ({"blocks": [([1], 10**5)]}, "No BCH block"),
        ({"stride": 2}, "stride=2"),
        ({"stride": -1}, "stride=-1"),
    ],
)
def test_impossible_layouts_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        RepetitionPlan(FixedPointEncoder().fit([[0] * 4]).levels_, [1] * 4, **options)


def test_a_threshold_is_saved():
    plan = RepetitionPlan(FixedPointEncoder(threshold=2.5).fit([[0, 0]]).levels_, [3, 1])
    reread = RepetitionPlan.from_json(plan.to_json())
    assert_array_equal(reread.decode(reread.encode([[90, 2.4]])), [[3, 2]])


@each_version
def test_every_truncation_is_refused(saved):
    for length in range(len(saved.rstrip())):
        with pytest.raises(ValueError, match="truncated"):
            RepetitionPlan.from_json(saved[:length])


@each_version
def test_damaged_text_is_refused_or_means_the_same(saved):
    rng, plan = np.random.default_rng(0), RepetitionPlan.from_json(saved)
    pieces = [*'0123456789-.,:"[]{}e ', "", "null", "true", "NaN", "1e999", "9" * 400, "[]", "\0"]
    messages = []
    for _ in range(3000):
        at = rng.integers(len(saved))
        text = saved[:at] + pieces[rng.integers(len(pieces))] + saved[at + rng.integers(4) :]
        try:
            assert RepetitionPlan.from_json(text) == plan
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 2000
    assert all("plan" in message for message in messages)


@pytest.mark.parametrize(
    "value", [None, True, -1, 2, 1.5, 10**400, "x", [], [[]], {}, [2], [10**30]]
)
@each_version
def test_any_field_of_the_wrong_kind_is_refused(saved, value):
    def records(plan):
        return [plan, *plan["columns"], *plan.get("blocks", [])]

    for place, record in enumerate(records(json.loads(saved))):
        for key in record:
            records(edited := json.loads(saved))[place][key] = value
            if edited != json.loads(saved):
                with pytest.raises(ValueError, match="plan"):
                    RepetitionPlan.from_json(json.dumps(edited))


def test_refusals_name_their_cause():
    plan = RepetitionPlan.from_json(SAVED)
    with pytest.raises(ValueError, match="format version 3"):
        RepetitionPlan.from_json(SAVED.replace('"version": 1', '"version": 3'))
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

import pickle

import bed_reader
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score, train_test_split

from sklearn_noisy import BitEncoder, NoisyJuntaClassifier
from sklearn_noisy.interactions import _levels, find_interactions, read_plink


@pytest.fixture
def calls():
    rng = np.random.default_rng(0)
    return np.where(rng.random((301, 13)) < 0.03, np.nan, rng.binomial(2, 0.3, (301, 13)))


@pytest.fixture
def stem(tmp_path, calls):
    sick = (calls[:, 2] > 0) ^ (calls[:, 9] > 0)
    bed_reader.to_bed(tmp_path / "study.v2.bed", calls, {"pheno": (1 + sick).astype(str)})
    return tmp_path / "study.v2"


def file_of(stem, suffix):
    return stem.with_name(stem.name + suffix)


@pytest.mark.parametrize("suffix", ["", ".bed", ".fam"])
def test_calls_are_read_in_batches(stem, calls, suffix, monkeypatch):
    monkeypatch.setattr(_levels, "_BATCH_ENTRIES", 1000)
    X = read_plink(f"{stem}{suffix}")
    assert_array_equal(X, calls)
    assert X.calls.planes.nbytes == 2 * 13 * 5 * 8
    assert pd.DataFrame(X.snps)["name"].tolist() == [f"sid{j + 1}" for j in range(13)]
    assert_array_equal(pickle.loads(pickle.dumps(X)), calls)


@pytest.mark.parametrize("rows", [slice(None), slice(5, 200, 3), [300, 0, 0, -2], slice(0)])
@pytest.mark.parametrize("columns", [slice(None), [4, 1], np.arange(13) % 2 == 0])
def test_selection_keeps_the_tables_in_step(stem, calls, rows, columns):
    whole = read_plink(stem)
    X = whole[rows, columns]
    assert_array_equal(X, calls[rows][:, columns])
    assert_array_equal(X.trait, whole.trait[rows])
    assert_array_equal(X.feature_names, whole.feature_names[columns])


@pytest.mark.parametrize(
    ("phenotypes", "trait"),
    [
        ("2 1 0 -9 NA", [1, 0, np.nan, np.nan, np.nan]),
        ("2 1 0 -9 3", [2, 1, 0, np.nan, 3]),
        ("0.5 -9.0 0 nan 1", [0.5, np.nan, 0, np.nan, 1]),
    ],
)
def test_phenotypes_are_read_as_plink_defines_them(tmp_path, phenotypes, trait):
    bed_reader.to_bed(tmp_path / "a.bed", np.zeros((5, 1)), {"pheno": phenotypes.split()})
    assert_array_equal(read_plink(tmp_path / "a").trait, trait)


def test_any_white_space_and_any_name_will_do(stem):
    bim = file_of(stem, ".bim")
    bim.write_text(bim.read_text().replace("\t", "  ").replace("sid", "#é"), encoding="utf-8")
    assert read_plink(stem).feature_names[0] == "#é1"


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda data: data[:-1], "truncated"),
        (".bed", lambda data: data + data, "another set"),
        (".bed", lambda data: data[:2] + b"\0" + data[3:], "sample-major"),
        (".bed", lambda data: b"chr1\t1\t2", "not a PLINK"),
        (".bed", lambda data: data[:2] + b"\x10" + data[3:], "PLINK 2"),
        (".bed", lambda data: data[:2], "truncated"),
        (".fam", lambda data: b"\n", "empty"),
        (".bim", lambda data: data.split(b"\n", 1)[1], "12 SNPs"),
        (".bim", lambda data: data[:-8], "must have the columns"),
        (".fam", lambda data: data.split(b"\n", 1)[1], "300 people"),
        (".fam", lambda data: data + data, "602 people"),
        (".fam", lambda data: b"", "empty"),
    ],
)
def test_damaged_file_sets_are_refused(stem, suffix, damage, message):
    file = file_of(stem, suffix)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=message):
        read_plink(stem)


def test_people_missing_from_the_last_byte_are_noticed(tmp_path):
    bed_reader.to_bed(tmp_path / "a.bed", np.tile([0.0, 1, 2], (8, 1)))
    (tmp_path / "a.fam").write_text((tmp_path / "a.fam").read_text().split("\n", 1)[1])
    with pytest.raises(ValueError, match="more people"):
        read_plink(tmp_path / "a")


def test_files_from_a_windows_editor_are_read(stem):
    fam = file_of(stem, ".fam")
    text = fam.read_bytes().replace(b"\n", b"\r\n").replace(b"iid", b"\xe9")
    fam.write_bytes(b"\xef\xbb\xbf" + text)
    people = read_plink(stem).people
    assert (len(people), people["family"][0]) == (301, "0")


def test_selection_by_a_mesh_or_by_name(stem, calls):
    X, mesh = read_plink(stem), np.ix_([5, 2], [3, 4, 0])
    assert_array_equal(X[mesh], calls[mesh])
    with pytest.raises(TypeError, match="by name"):
        X[:, ["sid1"]]


def test_a_missing_file_is_named(stem):
    file_of(stem, ".fam").unlink()
    with pytest.raises(FileNotFoundError, match=r"study\.v2\.fam"):
        read_plink(stem)


def test_packed_and_unpacked_genotypes_give_the_same(stem, calls):
    X = read_plink(stem)
    frame = pd.DataFrame(calls, columns=X.feature_names)
    assert_array_equal(BitEncoder().fit_transform(X), BitEncoder().fit_transform(frame))
    found = find_interactions(X, X.trait)
    assert found == find_interactions(frame, X.trait)
    assert found.to_frame().loc[0, ["name_1", "position_2"]].tolist() == ["sid3", 0]


def test_learners_take_genotypes_in_cross_validation(stem):
    X = read_plink(stem)
    junta = NoisyJuntaClassifier(r=2, random_state=0)
    assert cross_val_score(junta, X, X.trait, cv=2, error_score="raise").min() > 0.9
    train, _ = train_test_split(X, random_state=0)
    assert "sid10" in junta.fit(train, train.trait).formula_

"""Phenotype and covariate files, as they lie beside a PLINK file set."""

import bed_reader
import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_noisy.interactions import find_interactions, read_plink

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 600


def write(folder, calls, **properties):
    bed_reader.to_bed(folder / "study.bed", calls, properties)
    return read_plink(folder / "study")


@pytest.fixture
def study(tmp_path):
    rng = np.random.default_rng(0)
    calls, ids = rng.binomial(2, 0.35, (N, 6)), [f"{k:04}" for k in rng.permutation(N)]
    age, site = rng.integers(20, 80, N), rng.choice(["Leeds", "York", "Bath"], N)
    y = 5 * calls[:, 1] * calls[:, 4] + 0.1 * age + 3 * (site == "York") + rng.normal(-9, 5, N)
    table = pd.DataFrame({"FID": ids, "IID": ids, "y": y, "age": age, "site": site})
    return write(tmp_path, calls, iid=ids), table


@pytest.mark.parametrize(
    "select",
    [
        lambda table, names: table[["FID", "IID", *names]],
        lambda table, names: table[["IID", *names]].astype({"IID": int}),
        lambda table, names: table[["IID", *names]].rename(columns={"IID": "#iid"}),
        lambda table, names: table.set_index("IID")[names].squeeze(),
        lambda table, names: table.set_index("IID").rename_axis(None)[names],
        lambda table, names: table.set_index(["FID", "IID"])[names],
        lambda table, names: pl.from_pandas(table[["IID", *names]]),
    ],
)
def test_files_in_another_order_are_matched_by_id(study, select):
    X, table = study
    expected = find_interactions(
        X[40:], table.y.to_numpy()[40:], covariates=table[["age", "site"]].to_numpy()[40:]
    )
    table.loc[:9, "y"], table.loc[10:19, "age"], table.loc[20:29, "site"] = -9, -9, "NA"
    strangers = table[:50].assign(IID=[str(N + k) for k in range(50)])
    table = pd.concat([table.drop(range(30, 40)), strangers])
    y, covariates = table.sample(frac=1, random_state=0), table.sample(frac=1, random_state=1)
    found = find_interactions(X, select(y, ["y"]), covariates=select(covariates, ["age", "site"]))
    assert [pair.support for pair in found] == [(1, 4)]
    assert found == expected
    assert (found.search.n_dropped, found.search.covariates) == (40, ("age", "site"))


def test_a_frame_without_ids_is_pointed_out(study):
    X, table = study
    with pytest.warns(UserWarning, match="y has no column or index called IID") as caught:
        find_interactions(X, table.y)
    assert caught[0].filename == __file__


def test_ids_that_cannot_be_matched_are_refused(study):
    X, table = study
    with pytest.raises(ValueError, match=r"None of the IDs in y, such as 'p\d+'"):
        find_interactions(X, table[["y"]].assign(IID="p" + table.IID))
    with pytest.raises(ValueError, match="several rows for the person"):
        find_interactions(X, pd.concat([table, table[:1]])[["IID", "y"]])


def test_families_tell_equal_names_apart(tmp_path, study):
    X, table = study
    table["FID"], table["IID"] = np.divmod(np.arange(N), 3)
    X = write(tmp_path, np.asarray(X), fid=table.FID, iid=table.IID)
    found = find_interactions(X, table[["FID", "IID", "y"]][::-1])
    assert found == find_interactions(X, table.y.to_numpy())
    with pytest.raises(ValueError, match="needs an FID column"):
        find_interactions(X, table[["IID", "y"]])


def test_snps_on_the_x_chromosome_do_not_interact_by_telling_the_sex(tmp_path):
    rng = np.random.default_rng(0)
    sex, calls = rng.integers(1, 3, 2000), rng.binomial(2, 0.4, (2000, 5))
    calls[sex == 1] = 2 * rng.binomial(1, 0.4, calls[sex == 1].shape)
    height = 191 - 13 * sex + rng.normal(0, 6, 2000)
    assert find_interactions(calls, height)
    X = write(tmp_path, calls, sex=sex, chromosome=["X"] * 5)
    found = find_interactions(X, height)
    assert (found, found.search.covariates) == ([], ("sex in the .fam file",))
    assert find_interactions(X, height, covariates=sex).search.covariates == ("covariates",)
    with pytest.warns(UserWarning, match="nobody's sex"):
        find_interactions(write(tmp_path, calls, chromosome=["23"] * 5), height)


def test_results_name_the_counted_allele(tmp_path, study):
    X, table = study
    X = write(tmp_path, np.asarray(X), allele_1=["T"] * 6, allele_2=["C"] * 6)
    found = find_interactions(X, table.y.to_numpy())
    assert found.to_frame()["counted_allele_2"].tolist() == ["T"]
    assert found.tables[0].levels[0] == ["sid2=C/C", "sid2=C/T", "sid2=T/T"]

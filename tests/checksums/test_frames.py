import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from sklearn_noisy import SparseParityClassifier, read_frames

RAW = [b"\xa1\x07\x00", b"\x0b\xff\x30"]
BITS = np.unpackbits(np.array([list(frame) for frame in RAW], np.uint8), axis=1)


@pytest.mark.parametrize(
    "source",
    [
        "a10700\n0bff30",
        "\ufeffA1 07 00\r\n\r\n0B FF 30\r\n",
        "# captured today\na1:07:00  # first\n0b-ff-30 // second",
        "{0xa1, 0x7, 0x0},\n{0xb, 0xff, 0x30},",
        "a1 7 0\nb ff 30",
        "0xa10700\n0X0BFF30",
        "a107 00\n0bff 30",
        "{24}a10700\n{24} 0b ff 30 0",
        "*a10700;\n*0bff30;",
        "[00] {24} a1 07 00 : 10100001 00000111 00000000\ncodes     : {24}0bff30",
        "b'\\xa1\\x07\\x00'\n\\x0b\\xff\\x30",
        "0xa10x070x00\n($0B, $FF, $30)",
        ["a10700\n0bff30\n"],
        io.TextIOWrapper(io.BytesIO("a10700\r\n0bff30".encode("utf-16")), "utf-16"),
        ["a10700", "0bff30"],
        np.array(["a10700", "0bff30"]),
        pd.Series(["a10700", "0bff30"], index=[5, 3]),
        RAW,
        [bytearray(frame) for frame in RAW],
        [list(frame) for frame in RAW],
        BITS,
        BITS.astype(bool),
        2 * BITS.astype(int) - 1,
    ],
)
def test_every_form_gives_the_same_bits(source):
    frames = read_frames(source)
    assert_array_equal(frames, BITS)
    assert frames.feature_names[8 + 2] == "byte1.bit5"


def test_files(tmp_path):
    path = tmp_path / "capture.txt"
    path.write_text("a10700\r\n0bff30\r\n", encoding="utf-8-sig")
    for source in path, str(path), io.StringIO("a10700\n0bff30"):
        assert_array_equal(read_frames(source), BITS)
    path.write_bytes(b"a10700 # 20 \xb0C\n0bff30")
    assert_array_equal(read_frames(path), BITS)
    with path.open("rb") as file, pytest.raises(TypeError, match="binary"):
        read_frames(file)
    path.write_text("a10700\n0bff30", encoding="utf-16")
    with pytest.raises(ValueError, match="line 1"):
        read_frames(path)


@pytest.mark.parametrize(
    "source", [[0xA10700, 0xBFF30], np.array([0xA10700, 0xBFF30]), "a10700\nbff30"]
)
def test_integers_are_named_by_their_place_values(source):
    frames = read_frames(source, width=24)
    assert_array_equal(frames, BITS)
    assert frames.feature_names[0] == "bit23"


def test_lengths_that_are_not_whole_bytes():
    frames = read_frames(["a1c", "a1 c", "{10}a1c", "{1}8"])
    assert frames.lengths.tolist() == [12, 12, 10, 1]
    assert frames[2].tolist() == [1, 0, 1, 0, 0, 0, 0, 1, 1, 1]
    with pytest.raises(ValueError, match="1 to 12 bits"):
        np.asarray(frames)


def test_windows_run_across_lines():
    windows = read_frames(RAW, window=10, step=7)
    assert_array_equal(windows, [BITS.ravel()[start : start + 10] for start in range(0, 39, 7)])
    assert_array_equal(read_frames("1010 0001", base=2), BITS[:1, :8])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("a1\n\n# note\na1 zz", {}, "line 4, 'a1 zz'.*'zz'"),
        ("{25}a1", {}, "line 1.*25 bits"),
        ("{4}a, {4}b", {}, "more than one frame"),
        ("a1b c2", {}, "not whole bytes"),
        ("01" * 40, {}, "base=2"),
        ("12", {"base": 2}, "not binary"),
        ("# nothing", {}, "no frames"),
        ([], {}, "no frames"),
        ([1, 2], {}, "Pass width"),
        ([1, 256], {"width": 8}, "Frame 1, 0x100"),
        ([1, -1], {"width": 8}, "Frame 1"),
        (["a1", None], {}, "frame 1 is None"),
        (np.array(RAW), {}, "final zeros"),
        ([[0.5]], {}, "bits, or bytes"),
        (RAW, {"step": 2}, "needs a window"),
        (RAW, {"window": 49}, "longer than the stream"),
        (bytes(2**15), {"window": 2**17, "step": 1}, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_frames(source, **options)


def test_frames_are_a_table_for_the_learners():
    rng = np.random.default_rng(0)
    frames = read_frames([rng.bytes(2) for _ in range(200)])
    y = frames[:, 1] ^ frames[:, 15]
    model = SparseParityClassifier(r=2, random_state=0)
    assert model.fit(frames, y).formula_ == "(byte0.bit6) XOR (byte1.bit0)"
    assert cross_val_score(model, frames, y, cv=2).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("123#DEADBEEF", "CAN log"),
        ("0b10101111\n0b10101110", "base=2"),
        ("10100001 00000111\n" * 4, "base=2"),
        ("12 {8}a1", "line 1"),
        ([[1, 200], [1, 2, 3]], "bytes"),
    ],
)
def test_forms_that_would_be_misread_are_refused(source, message):
    with pytest.raises(ValueError, match=message):
        read_frames(source)


def test_binary_literals():
    assert read_frames("0b1010\n0b0011", base=2).bits.tolist() == [[1, 0, 1, 0], [0, 0, 1, 1]]


def test_a_missing_file_is_not_read_as_hex(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_frames(str(tmp_path / "capture.txt"))


@pytest.mark.parametrize("cell", ["on", None, np.nan, np.inf, 0.5])
def test_a_table_with_another_cell_than_bits_or_bytes_is_refused(cell):
    with pytest.raises(ValueError, match="must hold bits, or bytes"):
        read_frames([[0, 1], [1, cell]])


@pytest.mark.parametrize("separator", ["", " "])
def test_a_comment_changes_no_frame(separator):
    rng = np.random.default_rng(0)
    frames = [rng.bytes(size) for size in rng.integers(6, size=50)]
    lines = [separator.join(f"{byte:02x}" for byte in frame) for frame in frames]
    plain, commented = read_frames(lines), read_frames(["# a capture", *lines])
    assert plain.lengths.tolist() == [8 * len(frame) for frame in frames if frame]
    assert_array_equal(plain.bits, commented.bits)
    assert_array_equal(plain.lengths, commented.lengths)

import binascii
import ctypes
import shutil
import subprocess
import zlib
from functools import reduce
from operator import xor

import numpy as np
import pytest
from crccheck.crc import ALLCRCCLASSES, Crc
from numpy.testing import assert_array_equal

from sklearn_noisy import find_checksum, read_frames
from sklearn_noisy.checksums._catalogue import CATALOGUE

BY_NAME = {name: crc for crc in ALLCRCCLASSES for name in crc._names}
KEYS = [0x00, 0x80, 0x40, 0x20, 0x10, 0x88, 0xC4, 0x62]


def bits_of(payload):
    return np.unpackbits(np.frombuffer(payload, np.uint8))


def digest(payload):
    total, key = 0x1234, 0x22D0
    for bit in bits_of(payload):
        total ^= key * int(bit)
        key = key >> 1 ^ 0x8810 * (key & 1)
    return total


def reflected_digest(payload):
    total, key = 0, 0xF4
    for bit in bits_of(payload).reshape(-1, 8)[:, ::-1].ravel():
        total ^= key * int(bit)
        key = key << 1 & 0xFF ^ 0x31 * (key >> 7)
    return total


def keyed(payload):
    return reduce(xor, (KEYS[i % 8] for i in np.flatnonzero(bits_of(payload))), 0x2D)


def payloads_of(n, lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.bytes(rng.choice(lengths)) for _ in range(n)]


def framed(payloads, function, n_bytes, order="big"):
    return [payload + function(payload).to_bytes(n_bytes, order) for payload in payloads]


def damage(frames, places, seed=0):
    rng, frames = np.random.default_rng(seed), list(frames)
    for place in places:
        flipped = int.from_bytes(frames[place]) ^ 1 << int(rng.integers(8 * len(frames[place])))
        frames[place] = flipped.to_bytes(len(frames[place]))
    return frames


@pytest.mark.parametrize("entry", CATALOGUE, ids=lambda entry: entry.name)
def test_each_catalogued_crc_is_named_from_eight_frames(entry):
    crc, order = BY_NAME[entry.name], "little" if entry.reflected else "big"
    found = find_checksum(framed(payloads_of(8, [9]), crc.calc, -(-entry.width // 8), order))
    assert (found.name, found.kind, found.exact) == (entry.name, "crc", True)
    assert (found.poly, found.init, found.xorout) == (crc._poly, crc._initvalue, crc._xor_output)
    new = payloads_of(5, [9], seed=1)
    assert found.compute(new).tolist() == list(map(crc.calc, new))


@pytest.mark.parametrize("lengths", [[7], range(5, 12)], ids=["one length", "several"])
@pytest.mark.parametrize("width", [4, 8, 11, 16, 32, 64])
def test_random_crcs_with_a_third_of_the_frames_damaged(width, lengths):
    rng = np.random.default_rng(width)
    poly, init, xorout = (int.from_bytes(rng.bytes(8)) % 2**width for _ in range(3))
    reflected = width % 16 == 0
    crc = Crc(width, poly | 3, init, reflected, reflected, xorout)
    frames = framed(payloads_of(70, lengths), crc.calc, -(-width // 8))
    found = find_checksum(damage(frames[:40], range(0, 39, 3)))
    assert (found.kind, found.width, found.poly) == ("crc", width, poly | 3)
    assert set(found.rejected) <= set(range(0, 39, 3))
    assert len(found.rejected) >= 13 - 2 * (width % 8 > 0)  # A flip may hit the padding.
    assert found.verify(frames[40:]).all()
    assert found.determined(frames[40:]).all()


RULES = {
    "zlib": (lambda p: p + zlib.crc32(p).to_bytes(4, "little"), "crc", zlib.crc32),
    "leading": (lambda p: binascii.crc_hqx(p, 5).to_bytes(2) + p, "crc", None),
    "header": (lambda p: p + binascii.crc_hqx(p[1:], 0).to_bytes(2), "crc", None),
    "trailer": (lambda p: p + binascii.crc_hqx(p, 0).to_bytes(2) + b"\r\n", "crc", None),
    "xor": (lambda p: p + bytes([reduce(xor, p)]), "crc", None),
    "digest": (lambda p: p + digest(p).to_bytes(2), "lfsr", digest),
    "reflected digest": (lambda p: p + bytes([reflected_digest(p)]), "lfsr", reflected_digest),
    "keys": (lambda p: p + bytes([keyed(p)]), "linear", keyed),
    "keys inside": (lambda p: p[:1] + bytes([keyed(p)]) + p[1:], "linear", None),
}


@pytest.mark.parametrize("name", RULES)
def test_rules_are_found_and_written_in_c(name, tmp_path):
    build, kind, function = RULES[name]
    payloads = payloads_of(120, [4])
    frames = list(map(build, payloads))
    found = find_checksum(damage(frames[:100], [3, 50, 51]))
    assert (found.kind, found.exact) == (kind, True)
    assert found.verify(frames).all()
    assert {3, 50, 51} >= set(found.rejected) != set()

    rest = np.delete(read_frames(frames).bits, found.check, axis=1)
    checks = found.compute(rest)
    if function:
        assert checks.tolist() == list(map(function, payloads))
    by_matrix = (rest @ found.matrix.T + found.offset) % 2
    assert_array_equal(by_matrix, read_frames(checks, width=found.width))

    if not shutil.which("cc"):
        pytest.skip("There is no C compiler.")
    assert found.to_c() in str(found)
    (tmp_path / "check.c").write_text(found.to_c())
    command = [
        "cc",
        "-std=c99",
        "-Wall",
        "-Werror",
        "-shared",
        "-fPIC",
        "check.c",
        "-o",
        "check.so",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    in_c = ctypes.CDLL(str(tmp_path / "check.so")).checksum
    in_c.restype = ctypes.c_uint64
    assert [in_c(frame, 8 * len(frame)) for frame in frames] == checks.tolist()


def test_a_digest_comes_with_its_generator_and_key():
    found = find_checksum(framed(payloads_of(8, [4]), digest, 2))
    assert (found.generator, found.key, found.xorout, found.poly) == (
        0x8810,
        0x22D0,
        0x1234,
        0x1021,
    )


@pytest.mark.parametrize("check", [8, slice(-8, None), (32, 40), range(32, 40)])
def test_a_given_field(check):
    frames = framed(payloads_of(150, [4]), keyed, 1)
    found = find_checksum(damage(frames, range(0, 150, 6)), check=check)
    assert found.check == slice(-8, None)
    assert found.verify(frames).all()


@pytest.mark.parametrize("check", [0, 40, slice(30, 50), [1, 3]])
def test_a_field_that_cannot_be(check):
    with pytest.raises(ValueError, match="adjacent bits"):
        find_checksum(payloads_of(5, [5]), check=check)


def test_bits_that_never_varied_are_not_determined():
    seen, new = ([first + p for p in payloads_of(60, [2])] for first in (b"\x11", b"\x12"))
    found = find_checksum(framed(seen, keyed, 1))
    assert not found.exact
    assert "not exact" in str(found)
    assert found.determined(framed([b"\x11\xff\xff"], keyed, 1)).all()
    assert not found.determined(framed(new, keyed, 1)).any()
    with pytest.warns(UserWarning, match="guesses"):
        found.compute(new)


def test_a_crc_is_not_trusted_over_a_preamble_that_it_may_not_cover():
    def frames(preamble):
        return [preamble + f for f in framed(payloads_of(9, [4]), Crc(8, 0x2F, 0x5A).calc, 1)]

    found = find_checksum(frames(b"\x55"))
    assert found.poly == 0x2F
    assert not found.determined(frames(b"\x56")).any()


def test_one_length_does_not_determine_another():
    found = find_checksum(framed(payloads_of(8, [6]), lambda p: binascii.crc_hqx(p, 77), 2))
    assert not found.determined(payloads_of(3, [9])).any()
    assert "cannot tell init from xorout" in str(found)


@pytest.mark.parametrize("n_frames", [6, 17, 20])
def test_a_copied_counter_is_not_taken_for_a_polynomial(n_frames):
    def check(payload):
        return reduce(xor, (byte ^ byte << 3 & 0x70 for byte in payload))

    counting = [b"\x23\x80" + bytes([16 * n + 4]) for n in range(16)]
    frames = framed(counting + payloads_of(50, [3]), check, 1)
    found = find_checksum(frames[:n_frames])
    assert (found.verify(frames) | ~found.determined(frames)).all()


NO_RULE = {
    "one frame": [b"\x01\x02\x03"],
    "random": payloads_of(30, [6]),
    "repeats": payloads_of(3, [6]) * 50,
    "counter": [b"\xaa" + n.to_bytes(3) for n in range(230, 300)],
    "constant field": [p + b"\x0d\x0a" for p in payloads_of(40, [2])],
    **{
        f"stride {step}": [b"\xaa" + (70001 + step * n).to_bytes(4) for n in range(count)]
        for step, count in [(529, 20), (1058, 20), (37, 50)]
    },
    "two counters": [n.to_bytes(2) + (n + 1003).to_bytes(2) for n in range(500, 550)],
    "sum": framed(payloads_of(80, [4]), lambda p: sum(p) % 256, 1),
}


@pytest.mark.parametrize("name", NO_RULE)
def test_no_rule_is_invented(name):
    found = find_checksum(NO_RULE[name])
    assert (found.kind, found.p_value) == (None, 1)
    assert not found.determined(NO_RULE[name]).any()
    assert str(found).startswith("No linear rule")
    with pytest.raises(ValueError, match="No rule"):
        found.compute([b"\x00"])


@pytest.mark.parametrize(
    ("check", "size"),
    [(lambda p: sum(p) % 256, 1), (lambda p: sum(p) % 255, 1), (zlib.adler32, 4)],
)
def test_a_sum_over_slow_readings_is_not_taken_for_a_damaged_linear_check(check, size):
    for seed in 0, 4, 8:
        rng = np.random.default_rng(seed)
        readings = rng.integers(300, 5000) + np.cumsum(rng.integers(-3, 4, 30))
        payloads = [b"\x5a" + bytes([n % 16]) + int(x).to_bytes(2) for n, x in enumerate(readings)]
        assert find_checksum(framed(payloads, check, size)).kind is None


@pytest.mark.parametrize("density", [0.05, 0.15])
def test_a_sum_of_flags_is_not_taken_for_a_damaged_xor(density):
    flags = np.packbits(np.random.default_rng(0).random((150, 32)) < density, axis=1)
    assert find_checksum(framed(map(bytes, flags), lambda p: sum(p) % 256, 1)).kind is None


def test_a_sum_in_the_payload_does_not_hide_the_crc_after_it():
    payloads = framed(payloads_of(30, [4]), lambda p: sum(p) % 256, 1)
    frames = framed(payloads, lambda p: binascii.crc_hqx(p, 0), 2)
    frames[:3] = [frame[:-1] + bytes([frame[-1] ^ 1 << k]) for k, frame in enumerate(frames[:3])]
    assert find_checksum(frames).name == "CRC-16/XMODEM"


def test_overlong_frames_are_refused():
    with pytest.raises(ValueError, match="limit is 32768"):
        find_checksum([bytes(5000)])


@pytest.mark.parametrize(
    ("build", "check"),
    [
        (lambda p, crc, other: p + crc + b"\r\n", slice(-32, -16)),
        (lambda p, crc, other: b"\x7e" + p + crc + b"\x7e", slice(-24, -8)),
        (lambda p, crc, other: other + p + crc, slice(-16, None)),
        (lambda p, crc, other: other[:1] + p + crc + other[1:3], slice(-32, -16)),
        (lambda p, crc, other: b"\x55\xaa" + crc + p, slice(16, 32)),
        (lambda p, crc, other: other[:1] + crc + p, slice(8, 24)),
    ],
)
@pytest.mark.parametrize(("n", "lengths"), [(10, [8]), (60, range(5, 14))])
def test_the_field_is_told_from_headers_and_trailers(build, check, n, lengths):
    pairs = zip(payloads_of(n, lengths), payloads_of(n, [6], seed=1), strict=True)
    found = find_checksum([build(p, binascii.crc_hqx(p, 0xFFFF).to_bytes(2), o) for p, o in pairs])
    assert (found.check, found.name) == (check, "CRC-16/IBM-3740")


def test_a_payload_that_is_sent_twice_is_no_wide_crc():
    frames = [p + bytes(255 - byte for byte in p) for p in payloads_of(10, [8])]
    found = find_checksum(frames)
    assert (found.width, found.poly) == (8, 1)  # It is true that all bytes XOR to a constant.


@pytest.mark.parametrize("n_bytes", [1, 2])
def test_a_linear_check_of_a_long_payload_survives_much_damage(n_bytes):
    rng = np.random.default_rng(0)
    payloads, keys = rng.integers(2, size=(1000, 64)), rng.integers(2, size=(64, 8 * n_bytes))
    frames = np.column_stack([payloads, payloads @ keys % 2])
    damaged = np.sort(rng.choice(1000, 250, replace=False))
    frames[damaged, rng.integers(frames.shape[1], size=250)] ^= 1
    found = find_checksum(frames)
    assert_array_equal(found.matrix, keys.T)
    assert_array_equal(found.rejected, damaged[found.verify(frames[damaged]) == 0])
    assert len(found.rejected) > 240


def test_checks_that_are_equal_by_luck_do_not_turn_a_crc_into_a_digest():
    crc = BY_NAME["CRC-8/ROHC"]
    for seed in range(12):
        frames = framed(payloads_of(27, [6], seed), crc.calc, 1) + payloads_of(13, [7], 99 + seed)
        assert find_checksum(frames).name == "CRC-8/ROHC"


def test_a_crc_is_found_when_most_distinct_frames_are_damaged():
    frames = framed(payloads_of(100, [8]), lambda p: binascii.crc_hqx(p, 0), 2)
    found = find_checksum(damage(frames, range(55)))
    assert (found.name, found.rejected.tolist()) == ("CRC-16/XMODEM", list(range(55)))


def test_a_damaged_header_does_not_show_that_the_header_is_left_out():
    def frame(*payload):
        return bytes(payload) + binascii.crc_hqx(bytes(payload), 0x1D0F).to_bytes(2)

    readings = np.random.default_rng(0).integers(256, size=(40, 2)).tolist()
    frames = [bytearray(frame(0x45, 0x80, *reading)) for reading in readings]
    frames[3][1] ^= 0x01
    frames[9][0] ^= 0x10
    checksum = find_checksum(frames)
    later = [frame(0x45, 0x80, 1, 2), frame(0x45, 0x81, 1, 2)]
    assert checksum.poly == 0x1021
    assert checksum.determined(later)[0]
    assert checksum.verify(later)[checksum.determined(later)].all()


@pytest.mark.parametrize(("place", "flip"), [(0, 0x01), (4, 0x02), (-1, 0x40)])
def test_an_xor_of_damaged_text_keeps_its_width_and_its_header(place, flip):
    readings = np.random.default_rng(0).integers(5, 300, (60, 2)).tolist()
    payloads = [b"T=%d,H=%d" % tuple(reading) for reading in readings]
    frames = [bytearray([*payload, reduce(xor, payload)]) for payload in payloads]
    frames[3][place] ^= flip
    frames[9][5] ^= 0x01
    checksum = find_checksum(frames)
    assert (checksum.width, checksum.poly, checksum.rejected.tolist()) == (8, 0x01, [3, 9])


@pytest.mark.parametrize("seed", range(6))
def test_an_xor_of_slow_readings_keeps_its_constant_top_bit(seed):
    steps = np.random.default_rng(seed).integers([-3, -1], [4, 2], (60, 2))
    payloads = [[0x45, 0xA7, *reading] for reading in np.add(steps.cumsum(0), [224, 50]).tolist()]
    frames = [bytearray([*payload, reduce(xor, payload)]) for payload in payloads]
    frames[9][2] ^= 0x01
    assert find_checksum(frames).width == 8

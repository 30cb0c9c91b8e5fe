"""The CRCs that are common enough to have a name."""

from typing import NamedTuple

from sklearn_noisy.checksums._rules import CRC


class NamedCRC(NamedTuple):
    name: str
    width: int
    poly: int
    init: int
    xorout: int
    reflected: bool


_ONES_32, _ONES_64 = 2**32 - 1, 2**64 - 1
CATALOGUE = [
    NamedCRC("CRC-4/G-704", 4, 0x3, 0, 0, True),
    NamedCRC("CRC-5/USB", 5, 0x05, 0x1F, 0x1F, True),
    NamedCRC("CRC-5/EPC-C1G2", 5, 0x09, 0x09, 0, False),
    NamedCRC("CRC-6/G-704", 6, 0x03, 0, 0, True),
    NamedCRC("CRC-7/MMC", 7, 0x09, 0, 0, False),
    NamedCRC("CRC-8/SMBUS", 8, 0x07, 0, 0, False),
    NamedCRC("CRC-8/I-432-1", 8, 0x07, 0, 0x55, False),
    NamedCRC("CRC-8/ROHC", 8, 0x07, 0xFF, 0, True),
    NamedCRC("CRC-8/SAE-J1850", 8, 0x1D, 0xFF, 0xFF, False),
    NamedCRC("CRC-8/AUTOSAR", 8, 0x2F, 0xFF, 0xFF, False),
    NamedCRC("CRC-8/MAXIM-DOW", 8, 0x31, 0, 0, True),
    NamedCRC("CRC-8/NRSC-5", 8, 0x31, 0xFF, 0, False),
    NamedCRC("CRC-8/CDMA2000", 8, 0x9B, 0xFF, 0, False),
    NamedCRC("CRC-8/BLUETOOTH", 8, 0xA7, 0, 0, True),
    NamedCRC("CRC-8/DVB-S2", 8, 0xD5, 0, 0, False),
    NamedCRC("CRC-10/ATM", 10, 0x233, 0, 0, False),
    NamedCRC("CRC-11/FLEXRAY", 11, 0x385, 0x1A, 0, False),
    NamedCRC("CRC-12/DECT", 12, 0x80F, 0, 0, False),
    NamedCRC("CRC-15/CAN", 15, 0x4599, 0, 0, False),
    NamedCRC("CRC-16/XMODEM", 16, 0x1021, 0, 0, False),
    NamedCRC("CRC-16/IBM-3740", 16, 0x1021, 0xFFFF, 0, False),
    NamedCRC("CRC-16/GENIBUS", 16, 0x1021, 0xFFFF, 0xFFFF, False),
    NamedCRC("CRC-16/SPI-FUJITSU", 16, 0x1021, 0x1D0F, 0, False),
    NamedCRC("CRC-16/KERMIT", 16, 0x1021, 0, 0, True),
    NamedCRC("CRC-16/IBM-SDLC", 16, 0x1021, 0xFFFF, 0xFFFF, True),
    NamedCRC("CRC-16/MCRF4XX", 16, 0x1021, 0xFFFF, 0, True),
    NamedCRC("CRC-16/ISO-IEC-14443-3-A", 16, 0x1021, 0xC6C6, 0, True),
    NamedCRC("CRC-16/DNP", 16, 0x3D65, 0, 0xFFFF, True),
    NamedCRC("CRC-16/EN-13757", 16, 0x3D65, 0, 0xFFFF, False),
    NamedCRC("CRC-16/UMTS", 16, 0x8005, 0, 0, False),
    NamedCRC("CRC-16/CMS", 16, 0x8005, 0xFFFF, 0, False),
    NamedCRC("CRC-16/ARC", 16, 0x8005, 0, 0, True),
    NamedCRC("CRC-16/MODBUS", 16, 0x8005, 0xFFFF, 0, True),
    NamedCRC("CRC-16/USB", 16, 0x8005, 0xFFFF, 0xFFFF, True),
    NamedCRC("CRC-16/T10-DIF", 16, 0x8BB7, 0, 0, False),
    NamedCRC("CRC-17/CAN-FD", 17, 0x1685B, 0, 0, False),
    NamedCRC("CRC-21/CAN-FD", 21, 0x102899, 0, 0, False),
    NamedCRC("CRC-24/BLE", 24, 0x00065B, 0x555555, 0, True),
    NamedCRC("CRC-24/LTE-A", 24, 0x864CFB, 0, 0, False),
    NamedCRC("CRC-24/OPENPGP", 24, 0x864CFB, 0xB704CE, 0, False),
    NamedCRC("CRC-32/ISO-HDLC", 32, 0x04C11DB7, _ONES_32, _ONES_32, True),
    NamedCRC("CRC-32/JAMCRC", 32, 0x04C11DB7, _ONES_32, 0, True),
    NamedCRC("CRC-32/BZIP2", 32, 0x04C11DB7, _ONES_32, _ONES_32, False),
    NamedCRC("CRC-32/MPEG-2", 32, 0x04C11DB7, _ONES_32, 0, False),
    NamedCRC("CRC-32/CKSUM", 32, 0x04C11DB7, 0, _ONES_32, False),
    NamedCRC("CRC-32/ISCSI", 32, 0x1EDC6F41, _ONES_32, _ONES_32, True),
    NamedCRC("CRC-32/AUTOSAR", 32, 0xF4ACFB13, _ONES_32, _ONES_32, True),
    NamedCRC("CRC-64/GO-ISO", 64, 0x1B, _ONES_64, _ONES_64, True),
    NamedCRC("CRC-64/ECMA-182", 64, 0x42F0E1EBA9EA3693, 0, 0, False),
    NamedCRC("CRC-64/XZ", 64, 0x42F0E1EBA9EA3693, _ONES_64, _ONES_64, True),
]


def named_crcs(crc: CRC) -> list[NamedCRC]:
    """Return the entries that differ from a CRC at most in `init` and `xorout`."""
    wanted = crc.layout.width, crc.poly, crc.layout.reflect_in, crc.layout.reflect_out
    return [c for c in CATALOGUE if (c.width, c.poly, c.reflected, c.reflected) == wanted]

//! The workspace patches this in for `crc-fast`, whose tables of fifty checksums take 0.7 MB of a binary.
//! `object_store` uses one of them, for uploads with `AWS_CHECKSUM_ALGORITHM=CRC64NVME`.

use crc::{Algorithm, Crc, Table};

const NVME: Algorithm<u64> = Algorithm {
    width: 64,
    poly: 0xad93_d235_94c9_3659,
    init: u64::MAX,
    refin: true,
    refout: true,
    xorout: u64::MAX,
    check: 0xae8b_1486_0a79_9888,
    residue: 0xf310_303b_2b6f_6e42,
};

static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&NVME);

pub enum CrcAlgorithm {
    Crc64Nvme,
}

pub struct Digest(crc::Digest<'static, u64, Table<16>>);

impl Digest {
    pub fn new(CrcAlgorithm::Crc64Nvme: CrcAlgorithm) -> Self {
        Self(CRC.digest())
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finalize(self) -> u64 {
        self.0.finalize()
    }
}

#[test]
fn pieces_give_the_published_check_value() {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    digest.update(b"1234");
    digest.update(b"56789");
    assert_eq!(digest.finalize(), NVME.check);
}

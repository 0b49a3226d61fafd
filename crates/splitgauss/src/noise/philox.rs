//! Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011).

const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const ROUNDS: usize = 10;
pub(super) const LOW: u64 = 0xffff_ffff;

pub(super) type RoundKeys = [[u64; 2]; ROUNDS];

#[inline(always)]
pub(super) fn round_keys(key: [u32; 2]) -> RoundKeys {
    std::array::from_fn(|round| [0, 1].map(|k| key[k].wrapping_add(KEY_STEPS[k].wrapping_mul(round as u32)).into()))
}

/// Each word is the low half of a `u64`, since vector units multiply 32-bit words into 64-bit lanes.
/// The high halves of the result mean nothing.
#[inline(always)]
pub(super) fn rounds<const N: usize>(mut counters: [[u64; 4]; N], keys: &RoundKeys) -> [[u64; 4]; N] {
    for key in keys {
        for words in &mut counters {
            let (first, second) = ((words[0] & LOW) * MULTIPLIERS[0], (words[2] & LOW) * MULTIPLIERS[1]);
            *words = [(second >> 32) ^ (words[1] ^ key[0]), second, (first >> 32) ^ (words[3] ^ key[1]), first];
        }
    }
    counters
}

pub(super) fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    rounds([counter.map(u64::from)], &round_keys(key))[0].map(|word| word as u32)
}

#[cfg(test)]
mod tests {
    use super::philox;

    #[test]
    fn matches_the_published_vectors() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(philox([u32::MAX; 4], [u32::MAX; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        assert_eq!(
            philox([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}

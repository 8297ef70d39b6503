//! The hashes that name ReplicaSets and ControllerRevisions.

const OFFSET: u32 = 0x811c_9dc5;
const PRIME: u32 = 0x0100_0193;

pub fn fnv1(bytes: impl IntoIterator<Item = u8>) -> u32 {
    bytes.into_iter().fold(OFFSET, |hash, byte| hash.wrapping_mul(PRIME) ^ u32::from(byte))
}

pub fn fnv1a(bytes: impl IntoIterator<Item = u8>) -> u32 {
    bytes.into_iter().fold(OFFSET, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(PRIME))
}

/// A hash in characters that cannot spell a word, as Kubernetes puts it in names.
pub fn safe_encode(hash: u32) -> String {
    hash.to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_vectors() {
        assert_eq!((fnv1(*b"a"), fnv1a(*b"a")), (0x050c_5d7e, 0xe40c_292c));
        assert_eq!(safe_encode(1_234_567_890), "56789bcdf4");
    }
}

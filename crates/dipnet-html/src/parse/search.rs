//! Finding the next delimiter. Most are a few bytes away, where a call to `memchr` costs more than the search.

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGHS: u64 = ONES << 7;

/// The eight bytes at `at`, the first one lowest.
#[inline(always)]
pub(super) fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    bytes.get(at..at + 8)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// Marks the bytes of `word` below `limit`. Only the lowest mark is exact.
#[inline(always)]
pub(super) fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGHS
}

/// Marks the bytes of `word` that are `byte`. Only the lowest mark is exact.
#[inline(always)]
pub(super) fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Where `a` or `b` first stands at or after `from`, else the length.
#[inline(always)]
pub(super) fn find2(bytes: &[u8], from: usize, a: u8, b: u8) -> usize {
    let mut at = from;
    for _ in 0..3 {
        let Some(word) = word_at(bytes, at) else { break };
        let marks = equal(word, a) | equal(word, b);
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    find_far(bytes, at, a, b)
}

/// Where `byte` first stands at or after `from`, else the length.
#[inline(always)]
pub(super) fn find(bytes: &[u8], from: usize, byte: u8) -> usize {
    find2(bytes, from, byte, byte)
}

#[inline(never)]
fn find_far(bytes: &[u8], from: usize, a: u8, b: u8) -> usize {
    bytes.get(from..).and_then(|rest| memchr::memchr2(a, b, rest)).map_or(bytes.len(), |found| from + found)
}

/// Where `needle` first starts at or after `from`, else the length.
pub(super) fn find_text(bytes: &[u8], from: usize, needle: &str) -> usize {
    let found = bytes.get(from..).and_then(|rest| memchr::memmem::find(rest, needle.as_bytes()));
    found.map_or(bytes.len(), |found| from + found)
}

/// The first position at or after `from` whose byte does not pass, else the length.
#[inline(always)]
pub(super) fn skip(bytes: &[u8], mut from: usize, passes: impl Fn(u8) -> bool) -> usize {
    while bytes.get(from).is_some_and(|&byte| passes(byte)) {
        from += 1;
    }
    from
}

/// Whether a byte ends a tag's name.
#[inline(always)]
pub(super) fn ends_name(byte: u8) -> bool {
    byte == b'>' || byte == b'/' || byte.is_ascii_whitespace()
}

//! What the bytes themselves say about their encoding.

use std::cell::OnceCell;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, GB18030, GBK, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use url::Url;

/// Detection is slow, and no surer after this many bytes of text.
const SAMPLE_SIZE: usize = 4 << 10;

/// With fewer letters than this, an odd mix of them proves nothing.
const ENOUGH_LETTERS: usize = 12;

pub(super) struct Evidence<'a> {
    bytes: &'a [u8],
    /// Reading as UTF-8: the sound non-ASCII characters, counted only if there are broken ones, and the broken ones.
    sound: usize,
    broken: usize,
    sample: OnceCell<Vec<u8>>,
}

impl<'a> Evidence<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (mut sound, mut broken) = (0, 0);
        if Encoding::utf8_valid_up_to(bytes) < bytes.len() {
            for chunk in bytes.utf8_chunks() {
                sound += chunk.valid().bytes().filter(|&byte| byte >= 0xC0).count();
                broken += usize::from(!chunk.invalid().is_empty());
                if broken > sound + 1000 {
                    break;
                }
            }
        }
        Self { bytes, sound, broken, sample: OnceCell::new() }
    }

    /// Whether the bytes are plainly not in this encoding.
    pub fn contradicts(&self, label: &'static Encoding) -> bool {
        if label == UTF_8 {
            self.broken > self.sound.max(1)
        } else if label == UTF_16LE || label == UTF_16BE {
            self.broken == 0 && !self.bytes.contains(&0)
        } else {
            !self.bytes.is_ascii() && (self.is_utf8_rather_than(label) || self.reads_as_noise(label))
        }
    }

    /// The likeliest encoding, for bytes with no credible label.
    pub fn detect(&self, url: Option<&Url>) -> &'static Encoding {
        match self.bytes {
            [1..0x80, 0, 1..0x80, 0, ..] => return UTF_16LE,
            [0, 1..0x80, 0, 1..0x80, ..] => return UTF_16BE,
            _ => {}
        }
        if self.broken == 0 {
            let shifts = memchr::memchr_iter(0x1B, self.bytes).any(|at| self.bytes[at..].starts_with(b"\x1b$B"));
            return if shifts && self.bytes.is_ascii() { ISO_2022_JP } else { UTF_8 };
        }
        // Other encodings make about one sound character by chance for every four broken ones, but a word may be lucky.
        if self.sound + 1 >= 2 * self.broken && !is_everyday_chinese(self.sample()) {
            return UTF_8;
        }
        // The detector panics on a top-level domain that is not in lower-case ASCII.
        let country = url
            .and_then(|url| url.domain()?.rsplit('.').next())
            .map(str::as_bytes)
            .filter(|tld| tld.iter().all(|&byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-'))
            .filter(|&tld| EncodingDetector::tld_may_affect_guess(Some(tld)));
        if country.is_none() && is_everyday_chinese(self.sample()) {
            return GBK;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(self.sample(), false);
        detector.guess(country, Utf8Detection::Deny)
    }

    /// The stretches that are not ASCII, cut at bytes that no encoding uses inside a character.
    fn sample(&self) -> &[u8] {
        self.sample.get_or_init(|| {
            let stretches = self.bytes.split(|byte| b"<>\n\t\",;/".contains(byte)).filter(|part| !part.is_ascii());
            let near_text = stretches.map(|part| &part[Encoding::ascii_valid_up_to(part).saturating_sub(16)..]);
            near_text.flat_map(|part| part.iter().chain(b" ")).take(SAMPLE_SIZE).copied().collect()
        })
    }

    /// Whether the bytes are UTF-8 by more than chance. A few Chinese characters in GBK often are by chance.
    fn is_utf8_rather_than(&self, label: &'static Encoding) -> bool {
        if self.sound < 8 * self.broken {
            return false;
        }
        let mut letters: Vec<char> = String::from_utf8_lossy(self.sample()).chars().filter(|c| !c.is_ascii()).collect();
        letters.sort_unstable();
        letters.dedup();
        let weight: usize = letters.iter().map(|letter| if letter.len_utf8() == 2 { 1 } else { 4 }).sum();
        match label {
            _ if label == WINDOWS_1252 => true,
            _ if label.is_single_byte() => weight >= 3,
            _ => weight >= 8 || label.decode_without_bom_handling(self.sample()).1,
        }
    }

    /// Whether decoding gives what nobody writes.
    fn reads_as_noise(&self, label: &'static Encoding) -> bool {
        let text = label.decode_without_bom_handling(self.sample()).0;
        let count = |wanted: fn(char) -> bool| text.chars().filter(|&c| wanted(c)).count();
        let letters = count(|c| !c.is_ascii());
        let undefined = count(|c| matches!(c, '\u{fffd}' | '\u{80}'..='\u{9f}'));
        // In a two-byte encoding, each accented letter of a Western text swallows the plain one after it.
        let swallows = letters > 3 && !label.is_single_byte() && pairs(self.sample()).all(|(_, next)| next.is_ascii());
        if undefined > 1 && undefined * 8 > letters || undefined > 0 && swallows {
            return true;
        }
        let odd = if label == WINDOWS_1252 {
            // Accented letters stand among plain ones; other scripts come in runs.
            let runs = text.split(|c: char| !c.is_alphabetic() && c < '\u{a1}' || c.is_ascii());
            runs.map(|run| run.chars().count()).filter(|&length| length > 3).sum()
        } else if label == GBK || label == GB18030 {
            // Shift_JIS and Big5 fall on GBK's rarest characters and its private ones.
            pairs(self.sample()).filter(|&(lead, trail)| lead < 0xB0 && (trail < 0xA1 || lead != 0xA1)).count() * 4 / 3
        } else {
            count(|c| matches!(c, '\u{ff61}'..='\u{ff9f}'))
        };
        letters >= ENOUGH_LETTERS && odd * 2 > letters && {
            let detected = self.detect(None);
            let plausible = !detected.is_single_byte() || label == WINDOWS_1252;
            // GBK holds kana where EUC-JP does, so Japanese in GBK looks like it.
            let kana_in_gbk = detected == encoding_rs::EUC_JP && (label == GBK || label == GB18030);
            plausible && !kana_in_gbk && detected != label && (detected, label) != (GBK, GB18030)
        }
    }
}

/// The non-ASCII characters of a two-byte encoding.
fn pairs(bytes: &[u8]) -> impl Iterator<Item = (u8, u8)> {
    let mut bytes = bytes.iter().copied();
    std::iter::from_fn(move || Some((bytes.find(|byte| !byte.is_ascii())?, bytes.next()?)))
}

/// Whether this is GBK's common characters and punctuation alone. A file name or a column heading is too short for
/// the detector, which takes it for Korean, Japanese or Cyrillic as often as not.
fn is_everyday_chinese(sample: &[u8]) -> bool {
    let all_common = pairs(sample).all(|pair| matches!(pair, (0xA1 | 0xA3 | 0xB0..=0xD7, 0xA1..=0xFE)));
    let count = pairs(sample).count();
    // Hangul fills the same rows as far as 0xC8.
    let maybe_korean = count > 4 && pairs(sample).all(|(lead, _)| lead <= 0xC8);
    // Two accented capitals make a pair too, as in "AÇÃO".
    let in_latin_word = sample.windows(4).any(|w| matches!(w, [b'A'..=b'Z', 0xC0..=0xFF, 0xC0..=0xFF, b'A'..=b'Z']));
    all_common && (1..2 * ENOUGH_LETTERS).contains(&count) && !maybe_korean && !in_latin_word
}

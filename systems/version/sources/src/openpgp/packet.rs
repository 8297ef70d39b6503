//! OpenPGP's framing: armor, packets and numbers (RFC 4880, sections 3, 4 and 6).

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Fault;

pub struct Packet {
    pub tag: u8,
    pub body: Vec<u8>,
}

/// The bytes that are still to be read.
pub struct Cursor<'b>(pub &'b [u8]);

impl<'b> Cursor<'b> {
    pub fn take(&mut self, count: usize) -> Result<&'b [u8], Fault> {
        self.0.split_off(..count).ok_or(Fault::Malformed)
    }

    pub fn byte(&mut self) -> Result<u8, Fault> {
        self.0.split_off_first().copied().ok_or(Fault::Malformed)
    }

    /// Big-endian, of at most four bytes.
    pub fn number(&mut self, bytes: usize) -> Result<usize, Fault> {
        Ok(self.take(bytes)?.iter().fold(0, |high, low| high << 8 | usize::from(*low)))
    }

    /// Bytes that follow their count.
    pub fn counted(&mut self, count_bytes: usize) -> Result<&'b [u8], Fault> {
        let count = self.number(count_bytes)?;
        self.take(count)
    }

    /// A number of any size, without leading zeros.
    pub fn big_number(&mut self) -> Result<&'b [u8], Fault> {
        let bits = self.number(2)?;
        self.take(bits.div_ceil(8))
    }

    /// Bytes that follow a length of one, two or five bytes.
    pub fn sized(&mut self) -> Result<&'b [u8], Fault> {
        let length = match usize::from(self.byte()?) {
            short @ ..192 => short,
            255 => self.number(4)?,
            high => ((high - 192) << 8) + self.number(1)? + 192,
        };
        self.take(length)
    }

    fn packet(&mut self) -> Result<Packet, Fault> {
        let header = self.byte()?;
        match header >> 6 {
            0b10 => {
                let body = match header & 3 {
                    3 => std::mem::take(&mut self.0),
                    width => self.counted(1 << width)?,
                };
                Ok(Packet { tag: header >> 2 & 15, body: body.to_vec() })
            }
            0b11 => {
                let mut body = Vec::new();
                // A body that was streamed comes in parts.
                while let Some(224..=254) = self.0.first() {
                    let length = 1 << (self.byte()? & 31);
                    body.extend(self.take(length)?);
                }
                body.extend(self.sized()?);
                Ok(Packet { tag: header & 63, body })
            }
            _ => Err(Fault::Malformed),
        }
    }
}

pub fn packets(bytes: &[u8]) -> Result<Vec<Packet>, Fault> {
    let mut rest = Cursor(bytes);
    std::iter::from_fn(|| (!rest.0.is_empty()).then(|| rest.packet())).collect()
}

/// The content of every public key block in a text.
pub fn without_armor(text: &str) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    for block in text.split("-----BEGIN PGP PUBLIC KEY BLOCK-----").skip(1) {
        let lines = block.lines().map(str::trim).take_while(|line| !line.starts_with("-----"));
        let is_header_or_checksum = |line: &&str| line.contains(':') || line.starts_with('=');
        let encoded: String = lines.filter(|line| !is_header_or_checksum(line)).collect();
        BASE64_STANDARD.decode_vec(encoded, &mut bytes).map_err(|_| Fault::Malformed)?;
    }
    Ok(bytes)
}

//! A reply's text as UTF-8, where its media type names another encoding.

use encoding_rs::{Decoder, Encoding, UTF_8};
use transship_core::Error;

use super::shelf::BLOCK_BYTES;
use crate::http::client::{Outcome, Reply};

/// Many servers name Latin-1 for anything, so the first bytes beyond ASCII must show that they are not UTF-8.
pub enum Charset {
    AsSent,
    Doubted(&'static Encoding),
    Decoded(Decoder),
}

impl Charset {
    pub fn of(reply: &Reply) -> Self {
        let media_type = reply.header("content-type").unwrap_or_default().to_lowercase();
        let label = media_type.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
        let named = label.and_then(|label| Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes()));
        named.filter(|own| *own != UTF_8 && own.is_ascii_compatible()).map_or(Self::AsSent, Self::Doubted)
    }

    /// The next block of the body, which is empty only at its end.
    pub fn block(&mut self, reply: &mut Reply) -> Outcome<Vec<u8>> {
        let block = reply.block(BLOCK_BYTES)?;
        let is_last = block.len() < BLOCK_BYTES;
        if let Self::Doubted(encoding) = self
            && !block.is_ascii()
        {
            let is_other = std::str::from_utf8(&block).is_err_and(|cause| is_last || cause.error_len().is_some());
            // A byte-order mark outranks the media type, and the formats read it.
            let is_named = is_other && Encoding::for_bom(&block).is_none();
            *self = if is_named { Self::Decoded(encoding.new_decoder_without_bom_handling()) } else { Self::AsSent };
        }
        let Self::Decoded(decoder) = self else { return Ok(block) };
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(block.len()).unwrap_or_default());
        let ((.., has_errors), name) =
            (decoder.decode_to_string(&block, &mut text, is_last), decoder.encoding().name());
        if is_last {
            *self = Self::AsSent;
        }
        match has_errors {
            true => Err(Error::data(format!("the reply to {} is not {name} text, as it says", reply.label)).into()),
            false => Ok(text.into_bytes()),
        }
    }
}

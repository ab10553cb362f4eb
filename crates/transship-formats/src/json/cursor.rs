//! Steps through JSON text. Plain tokens are read here; escapes, skipping and error messages are `jiter`'s.

use jiter::Jiter;
use wide::u8x16;

/// Why a row could not be taken. [`super::rows`] looks at the row again to make an error of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The text is not JSON, or it ends too soon.
    Syntax,
    /// A value does not fit the guessed type.
    Misfit,
    RepeatedKey,
    TooManyColumns,
    NotMessage,
    NotObject,
    /// Text follows a row on its line.
    Trailing,
    InvalidText,
}

pub type Step<T = ()> = Result<T, Stop>;

pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    /// Whether more text follows `bytes`.
    pub may_go_on: bool,
    unescaped: Vec<u8>,
    tape: Vec<u8>,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, may_go_on: false, unescaped: Vec::new(), tape: Vec::new() }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    /// Moves to the next byte that is not white space. 0 stands for the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.bytes.get(self.at) {
                Some(byte @ b'!'..) => return *byte,
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                other => return other.copied().unwrap_or(0),
            }
        }
    }

    #[inline(always)]
    pub fn take(&mut self, text: &[u8]) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, text: &[u8]) -> Step {
        self.take(text).then_some(()).ok_or(Stop::Syntax)
    }

    /// Steps into the object or array at the cursor, and says whether it has a first member.
    #[inline(always)]
    pub fn enter(&mut self, close: u8) -> bool {
        self.at += 1;
        if self.peek() != close {
            return true;
        }
        self.at += 1;
        false
    }

    /// Steps past a comma or the closing bracket, and says whether another member follows.
    #[inline(always)]
    pub fn next_member(&mut self, close: u8) -> Step<bool> {
        let byte = self.peek();
        self.at += 1;
        if byte == b',' { Ok(true) } else { (byte == close).then_some(false).ok_or(Stop::Syntax) }
    }

    /// The cursor must be at a quote.
    #[inline(always)]
    pub fn string(&mut self) -> Step<&[u8]> {
        let text = self.bytes.get(self.at + 1..).unwrap_or_default();
        for (index, chunk) in text.as_chunks::<16>().0.iter().enumerate() {
            let chunk = u8x16::from_array(*chunk);
            let is = |byte| chunk.simd_eq(u8x16::splat(byte));
            let special = (is(b'"') | is(b'\\') | chunk.min(u8x16::splat(0x1f)).simd_eq(chunk)).to_bitmask();
            if special != 0 {
                let length = index * 16 + special.trailing_zeros() as usize;
                if text[length] != b'"' {
                    break;
                }
                self.at += length + 2;
                return Ok(&text[..length]);
            }
        }
        self.escaped_string()
    }

    #[inline(never)]
    fn escaped_string(&mut self) -> Step<&[u8]> {
        let mut parser = Jiter::with_tape(self.rest(), std::mem::take(&mut self.tape));
        parser.next_str().map_err(|_| Stop::Syntax)?.as_bytes().clone_into(&mut self.unescaped);
        self.at += parser.current_index();
        self.tape = parser.into_tape();
        Ok(&self.unescaped)
    }

    /// An object's key. Call [`Self::colon`] next.
    #[inline(always)]
    pub fn key(&mut self) -> Step<&[u8]> {
        if self.peek() == b'"' { self.string() } else { Err(Stop::Syntax) }
    }

    #[inline(always)]
    pub fn colon(&mut self) -> Step {
        self.peek();
        self.expect(b":")
    }

    /// A number or a literal, unchecked.
    #[inline(always)]
    pub fn word(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().position(|byte| matches!(byte, 0..=b'"' | b',' | b'[' | b']' | b'{' | b'}'));
        let word = &rest[..length.unwrap_or(rest.len())];
        self.at += word.len();
        word
    }

    /// Any value, checked, as it is written.
    pub fn skip(&mut self) -> Step<&'a [u8]> {
        self.peek();
        let rest = self.rest();
        let mut parser = Jiter::with_tape(rest, std::mem::take(&mut self.tape));
        parser.next_skip().map_err(|_| Stop::Syntax)?;
        let length = parser.current_index();
        (self.at, self.tape) = (self.at + length, parser.into_tape());
        Ok(&rest[..length])
    }

    /// Checks that nothing but another object follows on the line.
    #[inline(always)]
    pub fn ends_row(&mut self) -> Step {
        self.at += self.rest().iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        match self.rest().first() {
            None | Some(b'\n' | b'\r' | b'{') => Ok(()),
            Some(_) => Err(Stop::Trailing),
        }
    }

    /// Passes over the value of a key that its object already had, at `first`. Unless both are equal, one would be lost.
    pub fn skip_repeat(&mut self, first: usize) -> Step {
        let first = Self { at: first, ..Self::new(self.bytes) }.skip()?;
        (self.skip()? == first).then_some(()).ok_or(Stop::RepeatedKey)
    }
}

/// Copies a valid JSON value without the white space between its tokens.
pub fn minify(value: &[u8], out: &mut Vec<u8>) {
    let (mut in_string, mut escaped) = (false, false);
    out.clear();
    for &byte in value {
        if in_string || !byte.is_ascii_whitespace() {
            out.push(byte);
        }
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
    }
}

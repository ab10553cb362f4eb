//! Takes values out of a message by knowing what is none: the product's own words, the step's settings, and counts.
//!
//! All else is withheld, so it holds for a server's words and for messages that nobody foresaw.

use std::collections::HashSet;
use std::sync::LazyLock;

const WITHHELD: &str = "***";
/// What systems and servers commonly say.
const FOREIGN_WORDS: &str = "Connection refused reset peer timed out Permission denied No such directory space left device \
    Broken pipe Not Found Forbidden Unauthorized Bad Request Internal Server Error Service Unavailable Too Many Requests \
    Gateway Conflict Unprocessable Entity Content authentication failed certificate relation violates constraint duplicate \
    syntax invalid input unexpected EOF parsing control character escape trailing characters comma colon ident os \
    INFO WARNING ERROR CRITICAL DEBUG METRIC Traceback";
static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    include_str!(concat!(env!("OUT_DIR"), "/words.txt")).split(' ').chain(FOREIGN_WORDS.split(' ')).collect()
});
/// A number is a count after one of these words, a short one after one of the next, and any before one of the last.
const BEFORE_COUNTS: [&str; 6] = ["line", "row", "column", "byte", "than", "best"];
const BEFORE_CODES: [&str; 10] = ["answers", "answered", "status", "error", "code", "has", "have", "of", "most", "not"];
const COUNTED: &str = "row rows field fields bytes bit bits digits value values file files columns levels more \
    times KiB MiB GiB kB MB GB";
const EXTENSIONS: &str = "csv tsv txt dat psv json jsonl ndjson singer parquet avro xlsx xml zip gz zst sqlite yaml";

#[derive(Default)]
pub struct Censor {
    /// The words of settings, streams and columns, in lower case.
    names: HashSet<String>,
    /// The step's two places, and their origins.
    places: Vec<String>,
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_in_word(letter)).filter(|word| !word.is_empty())
}

fn bare(chunk: &str) -> &str {
    chunk.trim_matches(|letter| !is_in_word(letter))
}

/// The text between its quotes, of which every second part is quoted. With a stray quote, all from the first to the last is.
fn split_quotes(text: &str) -> Vec<&str> {
    let mut is_escaped = false;
    let mut is_quote = |letter: char| {
        let was_escaped = is_escaped;
        is_escaped = letter == '\\' && !was_escaped;
        letter == '"' && !was_escaped
    };
    let mut quotes: Vec<usize> =
        text.char_indices().filter(|(_, letter)| is_quote(*letter)).map(|(at, _)| at).collect();
    if quotes.len() % 2 == 1 {
        quotes.drain(1..(quotes.len() - 1).max(1));
    }
    let starts = [0].into_iter().chain(quotes.iter().map(|at| at + 1));
    starts.zip(quotes.iter().copied().chain([text.len()])).map(|(start, end)| &text[start..end]).collect()
}

impl Censor {
    /// Allows what is quoted in the debug form of some settings.
    pub fn of_settings(debug: &str) -> Self {
        let mut censor = Self::default();
        split_quotes(debug).into_iter().skip(1).step_by(2).for_each(|text| censor.allow_name(text));
        censor
    }

    pub fn allow_name(&mut self, name: &str) {
        self.names.extend(words(name).filter(|word| word.contains(char::is_alphabetic)).map(str::to_lowercase));
        self.names.extend(name.contains(char::is_alphabetic).then(|| name.to_lowercase()));
    }

    pub fn allow_place(&mut self, label: &str) {
        let host = label.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit('@').next());
        self.places.extend([label].into_iter().chain(host).filter(|own| own.len() > 1).map(str::to_owned));
        words(label).for_each(|word| self.allow_name(word));
    }

    fn is_name(&self, text: &str) -> bool {
        self.names.contains(&text.to_lowercase())
    }

    fn is_known(&self, word: &str) -> bool {
        WORDS.contains(word) || self.is_name(word)
    }

    /// An error is of no use without its file, so that is named unless its name looks like a person's or has an id.
    fn is_personal(&self, name: &str) -> bool {
        let letters = name.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.len() > 1);
        let is_proper = |word: &&str| word.starts_with(char::is_uppercase) && word.ends_with(char::is_lowercase);
        let is_id = |run: &str| {
            let is_time = [8, 12, 14].contains(&run.len()) && run.starts_with("20") && run.parse::<u64>().is_ok();
            run.bytes().filter(u8::is_ascii_digit).count() > 4 && !is_time && !run.starts_with("000")
        };
        let runs: Vec<&str> = name.split(|letter: char| !letter.is_alphanumeric()).collect();
        let is_hex = |run: &&str| {
            run.len() >= 12 && run.bytes().all(|byte| byte.is_ascii_hexdigit()) && run.parse::<u64>().is_err()
        };
        !self.is_name(name)
            && (letters.filter(is_proper).count() > 1
                || name.contains(['=', '@'])
                || runs.iter().any(|run| is_id(run) || is_hex(run)))
    }

    fn word_by_word(&self, text: &str, out: &mut String) {
        for piece in text.split_inclusive(|letter| !is_in_word(letter)) {
            let word = piece.trim_end_matches(|letter| !is_in_word(letter));
            out.push_str(if word.is_empty() || self.is_known(word) { word } else { WITHHELD });
            out.push_str(&piece[word.len()..]);
        }
    }

    /// A piece without spaces. A file's name with spaces has its start in the piece before.
    fn chunk(&self, chunk: &str, (before, after): (&str, &str), out: &mut String) {
        let (own, is_in) = (bare(chunk), |list: &str, word: &str| list.split(' ').any(|known| known == word));
        let is_number = !own.is_empty() && own.bytes().all(|byte| byte.is_ascii_digit() || byte == b',');
        let is_count = BEFORE_COUNTS.contains(&before) || is_in(COUNTED, bare(after));
        let is_code = own.len() <= 3
            && (BEFORE_CODES.contains(&before)
                || ["of", "s"].contains(&after)
                || (chunk.starts_with('(') && !after.starts_with(char::is_numeric)));
        let is_file = own.rsplit_once('.').is_some_and(|(_, extension)| is_in(EXTENSIONS, &extension.to_lowercase()));
        if (is_number && (is_count || is_code)) || ["UTF-8", "UTF-16", "64-bit", "32-bit"].contains(&own) {
            out.push_str(chunk);
        } else if is_file && !own.contains('?') && !out.trim_end().ends_with(WITHHELD) {
            for part in chunk.split_inclusive('/') {
                if self.is_personal(bare(part)) { self.word_by_word(part, out) } else { out.push_str(part) }
            }
        } else if let Some((place, (start, rest))) =
            self.places.iter().find_map(|own| Some((own, chunk.split_once(own)?)))
        {
            self.word_by_word(start, out);
            out.push_str(place);
            self.word_by_word(rest, out);
        } else {
            self.word_by_word(chunk, out);
        }
    }

    pub fn apply(&self, text: &str) -> String {
        // A file without a header has values for names. One that is nearly what the user wrote is none.
        if let Some((start, _)) = text.split_once("choose from: ") {
            return self.apply(start) + "`transship discover` lists the names";
        }
        if text.starts_with("did you mean ") {
            return text.to_owned();
        }
        let mut out = String::new();
        for (at, part) in split_quotes(text).into_iter().enumerate() {
            if at % 2 == 1 {
                let is_setting = self.is_name(part) || words(part).all(|word| self.is_name(word));
                out.extend(["\"", if is_setting { part } else { WITHHELD }, "\""]);
                continue;
            }
            let chunks: Vec<&str> = part.split_inclusive(char::is_whitespace).collect();
            for (at, chunk) in chunks.iter().enumerate() {
                let [before, after] =
                    [at.wrapping_sub(1), at + 1].map(|at| chunks.get(at).map_or("", |own| own.trim()));
                // The hint on a missing value proposes the value itself.
                match chunk.split_once("nulls=") {
                    Some((start, _)) => {
                        out.extend([start, "nulls=VALUE`"]);
                        break;
                    }
                    None => self.chunk(chunk, (before, after), &mut out),
                }
            }
        }
        out
    }
}

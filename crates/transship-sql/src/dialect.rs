//! The grammar: the generic one, but the JSON arrows bind tightly, so that `a ->> 'b' = 'c'` needs no brackets.

use std::any::TypeId;

use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The parser takes these for functions, which this dialect does not have.
const PLAIN_NAMES: [Keyword; 4] =
    [Keyword::USER, Keyword::CURRENT_USER, Keyword::SESSION_USER, Keyword::CURRENT_CATALOG];

/// Makes a name of each word beside a dot, as in `c.user.login`, whatever it means elsewhere.
pub fn unreserve(tokens: &mut [TokenWithSpan]) {
    for at in 0..tokens.len() {
        let is_dotted =
            tokens[at.saturating_sub(1)..tokens.len().min(at + 2)].iter().any(|own| own.token == Token::Period);
        if let Token::Word(word) = &mut tokens[at].token
            && (is_dotted || PLAIN_NAMES.contains(&word.keyword))
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

#[derive(Debug)]
pub struct Grammar;

macro_rules! supports {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        matches!(parser.peek_token_ref().token, Token::Arrow | Token::LongArrow)
            .then(|| Ok(self.prec_value(Precedence::DoubleColon) - 1))
    }

    supports! {
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_dictionary_syntax
        supports_filter_during_aggregation supports_group_by_expr supports_limit_comma supports_nested_comments
        supports_parens_around_table_factor supports_projection_trailing_commas supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_replace supports_string_escape_constant
        supports_struct_literal supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg supports_comma_separated_trim
    }
}

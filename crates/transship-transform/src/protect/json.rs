//! The rules within JSON text. What is kept is copied as it is written.

use jiter::{Jiter, JiterError, Peek};
use transship_formats::json::is_valid;
use transship_formats::value::json_string;

use super::Rule;
use super::draft::{Draft, Drafted, Scalar, Work};
use super::tree::Node;

pub fn document(work: &mut Work, node: &Node, text: &[u8], draft: &mut Draft) -> Drafted {
    // The check also limits the depth.
    let mut parser = Jiter::new(text);
    if is_valid(text) && parser.peek().and_then(|peek| value(work, node, (&mut parser, peek), draft)).is_ok() {
        return Drafted::Value;
    }
    work.refuse("is not valid JSON", "correct the value, or give the whole column one rule")
}

fn value(
    work: &mut Work,
    node: &Node,
    (parser, peek): (&mut Jiter, Peek),
    draft: &mut Draft,
) -> Result<(), JiterError> {
    let start = parser.current_index();
    let drafted = match peek {
        _ if peek == Peek::Null || (node.rule == Rule::Keep && !node.has_listed()) => {
            parser.known_skip(peek).map(|()| Drafted::Unchanged)?
        }
        Peek::Object => object(work, node, parser, draft).map(|()| Drafted::Value)?,
        Peek::Array => {
            draft.bytes.push(b'[');
            let mut next = parser.known_array()?;
            while let Some(peek) = next {
                value(work, node, (parser, peek), draft)?;
                next = parser.array_step()?;
                draft.bytes.extend(next.map(|_| b','));
            }
            draft.bytes.push(b']');
            Drafted::Value
        }
        Peek::String => work.scalar(
            node,
            Scalar { text: parser.known_str()?.as_bytes(), is_number: false, is_in_json: true },
            draft,
        ),
        _ => {
            parser.known_skip(peek)?;
            work.scalar(node, Scalar { text: parser.slice_to_current(start), is_number: true, is_in_json: true }, draft)
        }
    };
    match drafted {
        Drafted::Value => {}
        Drafted::Null => draft.bytes.extend_from_slice(b"null"),
        Drafted::Unchanged => draft.bytes.extend_from_slice(parser.slice_to_current(start)),
    }
    Ok(())
}

fn object(work: &mut Work, node: &Node, parser: &mut Jiter, draft: &mut Draft) -> Result<(), JiterError> {
    draft.bytes.push(b'{');
    let (mut next, mut is_first) = (parser.known_object()?, true);
    while let Some(key) = next {
        let member = node.member(key);
        if member.rule == Rule::Drop && !member.has_listed() {
            parser.next_skip()?;
        } else {
            draft.bytes.extend((!std::mem::take(&mut is_first)).then_some(b','));
            json_string(key, &mut draft.bytes);
            draft.bytes.push(b':');
            let peek = parser.peek()?;
            value(work, member, (parser, peek), draft)?;
        }
        next = parser.next_key()?;
    }
    draft.bytes.push(b'}');
    Ok(())
}

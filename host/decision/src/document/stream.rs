//! Finds the documents of a YAML stream.

use serde_saphyr::granit_parser::{Event, Options, Parser, Scanner, Span, StrInput, TokenType};

/// The text between two document markers.
pub struct Section<'a> {
    pub text: &'a str,
    /// How many lines of the stream come before this section's first.
    pub lines_before: usize,
}

/// Cuts `stream` at each `---` and `...`. Nothing but those markers is left out.
pub fn sections(stream: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let (mut start, mut lines_before) = (0, 0);
    for marker in markers(stream) {
        if let Some(bytes) = marker.byte_range()
            && let Some(text) = stream.get(start..bytes.start)
        {
            sections.push(Section { text, lines_before });
            start = bytes.end;
            lines_before = marker.start.line().saturating_sub(1);
        }
    }
    sections.extend(stream.get(start..).map(|text| Section { text, lines_before }));
    sections
}

fn markers(stream: &str) -> Vec<Span> {
    let mut parser = Parser::new_from_str_with_options(stream, without_comments());
    let mut markers = Vec::new();
    while let Some(event) = parser.next() {
        match event {
            Ok((Event::DocumentStart(true, _), span)) => markers.push(span),
            // A document that ends without a marker has an empty span here.
            Ok((Event::DocumentEnd, span)) if !span.is_empty() => markers.push(span),
            Ok(_) => {}
            // A mistake is reported when its own document is parsed, and must not hide the others.
            Err(_) => {
                if !parser.proceed_next_document().unwrap_or(false) {
                    break;
                }
            }
        }
    }
    markers
}

/// Whether `text` holds nothing but white space, comments, directives and document markers.
pub fn is_blank(text: &str) -> bool {
    Scanner::with_options(StrInput::new(text), without_comments()).all(|token| {
        token.is_ok_and(|token| {
            matches!(
                token.token_type(),
                TokenType::StreamStart
                    | TokenType::StreamEnd
                    | TokenType::DocumentStart
                    | TokenType::DocumentEnd
                    | TokenType::VersionDirective(..)
                    | TokenType::TagDirective(..)
                    | TokenType::ReservedDirective(..)
            )
        })
    })
}

fn without_comments() -> Options {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options
}

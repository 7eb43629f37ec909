//! As much of Markdown as the manual uses.

pub enum Line<'a> {
    Prose(&'a str),
    /// A line of a fenced block, without the indentation of its fence.
    Code {
        language: &'a str,
        text: &'a str,
    },
}

pub fn lines(page: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut fence = None;
    for line in page.lines() {
        match (line.split_once("```"), fence) {
            (Some(opening), None) => fence = Some(opening),
            (Some(_), Some(_)) => fence = None,
            (None, None) => lines.push(Line::Prose(line)),
            (None, Some((indentation, language))) => lines.push(Line::Code {
                language,
                text: line.strip_prefix(indentation).unwrap_or(line),
            }),
        }
    }
    lines
}

/// The page without its fenced blocks.
pub fn prose(page: &str) -> String {
    let prose = lines(page).into_iter().filter_map(|line| match line {
        Line::Prose(text) => Some(text),
        Line::Code { .. } => None,
    });
    prose.collect::<Vec<_>>().join("\n")
}

pub fn code_spans(prose: &str) -> impl Iterator<Item = &str> {
    prose.split('`').skip(1).step_by(2)
}

//! Bounds on text that comes from nodes and users.

/// Whether a character can steer a terminal, break a line, reorder the text around it or hide in it.
///
/// These are the controls, the line and paragraph separators, the annotation marks, and Unicode's default ignorable
/// code points, among which are all the bidirectional controls.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}')
}

/// `text` with a space for each unprintable character.
pub fn one_line(text: &str) -> String {
    text.replace(is_unprintable, " ")
}

/// `text` on one line, cut to `max` characters.
pub fn clip(text: &str, max: usize) -> String {
    let start: String = text.trim().chars().take(max).collect();
    let mut line = one_line(&start);
    if text.trim().chars().nth(max).is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The first few items and a count of the rest: `a, b, c and 5 more`.
pub fn some_of(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(3)
        .map(|item| item.as_ref().to_owned())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

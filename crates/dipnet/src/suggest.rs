//! Suggestions for what was mistyped.

/// The choice that `typed` is most likely a slip for.
pub(crate) fn closest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let most = typed.chars().count().div_ceil(3).min(3);
    let distances = choices.into_iter().map(|choice| (strsim::osa_distance(&typed, &choice.to_lowercase()), choice));
    distances.filter(|(distance, _)| *distance <= most).min_by_key(|(distance, _)| *distance).map(|(_, choice)| choice)
}

/// Names the closest choice, or else all of them.
pub(crate) fn did_you_mean<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<&str> = choices.into_iter().collect();
    match closest(typed, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.is_empty() => "there are none to choose from".into(),
        None => format!("the choices are {}", choices.join(", ")),
    }
}

/// The first character that a Chinese input method or a word processor put in place of an ASCII one: its offset,
/// and what to type instead.
pub(crate) fn lookalike(text: &str) -> Option<(usize, String)> {
    text.char_indices().find_map(|(at, typed)| {
        let meant = match typed {
            '“' | '”' | '„' => '"',
            '‘' | '’' => '\'',
            '【' => '[',
            '】' => ']',
            '。' => '.',
            '\u{3000}' | '\u{a0}' => {
                return Some((at, "this is a full-width or no-break space; type a plain one".into()));
            }
            '！'..='～' => char::from_u32(u32::from(typed) - 0xFEE0)?,
            _ => return None,
        };
        Some((at, format!("`{typed}` is a full-width or curly character; type the plain `{meant}`")))
    })
}

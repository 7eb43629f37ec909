use proptest::prelude::*;
use rocm_contract::text::{clip, one_line};

use crate::fixtures::seeded;

#[test]
fn nothing_that_reorders_hides_or_breaks_a_line_is_kept() {
    let bidi = "\u{61c}\u{200e}\u{200f}\u{202a}\u{202b}\u{202c}\u{202d}\u{202e}\u{2066}\u{2067}\u{2068}\u{2069}";
    let unseen = "\u{ad}\u{200b}\u{200d}\u{2060}\u{3164}\u{fe0f}\u{feff}\u{e0041}";
    let breaks = "\n\r\u{85}\u{2028}\u{2029}\u{1b}\u{9b}";
    for character in [bidi, unseen, breaks].concat().chars() {
        let text = format!("a{character}b");
        assert_eq!(one_line(&text), "a b", "{character:?}");
        assert_eq!(clip(&text, 10), "a b", "{character:?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn letters_of_any_script_are_kept(text in "[ -~à-ÿא-תا-غ一-龥अ-ौ]{0,20}") {
        prop_assert_eq!(one_line(&text), text);
    }
}

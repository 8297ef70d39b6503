//! The part of Go's templates that releases use: fields, `index .Images`, strings and comments.

use std::collections::BTreeMap;

use crate::Fault;

pub struct Values<'a> {
    pub release_image: &'a str,
    pub profile: &'a str,
    pub images: &'a BTreeMap<String, String>,
}

pub fn render(file: &str, bytes: &[u8], values: &Values) -> Result<String, Fault> {
    let fault = |before: &[u8], message| {
        let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
        Fault { file: file.into(), line, message }
    };
    let text = str::from_utf8(bytes)
        .map_err(|error| fault(&bytes[..error.valid_up_to()], "the text is not UTF-8".to_owned()))?;
    let (mut output, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, action)) = rest.split_once("{{") {
        let trimmed = action.strip_prefix('-').filter(|it| it.starts_with(char::is_whitespace));
        output.push_str(if trimmed.is_some() { before.trim_end() } else { before });
        let (value, after) = evaluate(trimmed.unwrap_or(action).trim_start(), values)
            .map_err(|message| fault(&bytes[..text.len() - action.len()], message))?;
        output.push_str(&value);
        rest = after;
    }
    Ok(output + rest)
}

/// An action's value, and the text after it.
fn evaluate<'t>(action: &'t str, values: &Values) -> Result<(String, &'t str), String> {
    let unsupported = || {
        "this template action is unsupported: use .ReleaseImage, .ClusterProfile, index .Images \"NAME\" or a string"
            .to_owned()
    };
    let image = |name: &str| {
        values.images.get(name).cloned().ok_or_else(|| format!("image-references has no image {name:?}"))
    };
    let word_ends = action.find(|it: char| !it.is_alphanumeric() && it != '.' && it != '_');
    let (value, rest) = match action.split_at(word_ends.unwrap_or(action.len())) {
        (".ReleaseImage", rest) => (values.release_image.to_owned(), rest),
        (".ClusterProfile", rest) => (values.profile.to_owned(), rest),
        ("index", rest) => {
            let argument = rest.trim_start().strip_prefix(".Images").map(str::trim_start);
            let (name, rest) = argument.and_then(string).ok_or_else(unsupported)?;
            (image(&name)?, rest)
        }
        (word, rest) if let Some(name) = word.strip_prefix(".Images.") => (image(name)?, rest),
        ("", comment) if comment.starts_with("/*") => {
            (String::new(), comment.split_once("*/").ok_or_else(unsupported)?.1)
        }
        _ => string(action).ok_or_else(unsupported)?,
    };
    let rest = rest.trim_start();
    let after = rest.strip_prefix("}}").or_else(|| rest.strip_prefix("-}}").map(str::trim_start));
    Ok((value, after.ok_or_else(unsupported)?))
}

fn string(text: &str) -> Option<(String, &str)> {
    if let Some(raw) = text.strip_prefix('`') {
        return raw.split_once('`').map(|(value, rest)| (value.to_owned(), rest));
    }
    // The escapes that manifests use are JSON's too.
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    Some((strings.next()?.ok()?, text.get(strings.byte_offset()..)?))
}

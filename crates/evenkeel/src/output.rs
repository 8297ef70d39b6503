//! Printing results.

use std::io::{ErrorKind, Write};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// A cluster's text on one line, with nothing in it that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Prints a line. A reader that has stopped reading, such as `head`, ends the program quietly.
pub fn print(text: &str) -> std::io::Result<()> {
    const KILLED_BY_SIGPIPE: i32 = 141;
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(KILLED_BY_SIGPIPE),
        result => result,
    }
}

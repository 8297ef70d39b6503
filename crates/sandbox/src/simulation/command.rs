//! A guess at how a container's command would end.

use super::behavior::{Exit, seconds};
use super::pod_view::Container;

/// Understands `sleep`, `exit`, `true` and `false`, alone or in a row under `sh -c`. Any other
/// command serves for good if it would be restarted, and otherwise succeeds. So does no command,
/// except that it always serves: such images are mostly servers.
pub(super) fn exit_of(container: &Container, always_restarts: bool) -> Option<Exit> {
    let words: Vec<&str> = container.command.iter().chain(&container.args).map(String::as_str).collect();
    let script = match words.as_slice() {
        [] | ["pause"] => return None,
        [shell, "-c", script, ..] if shell.ends_with("sh") => (*script).to_owned(),
        _ => words.join(" "),
    };
    let mut exit = Exit { code: 0, after_seconds: 0 };
    for statement in script.replace("&&", ";").split([';', '\n']) {
        let words: Vec<&str> = statement.split_whitespace().collect();
        let Some((program, arguments)) = words.split_first() else { continue };
        match (program.rsplit('/').next()?, arguments) {
            ("sleep", [time]) => exit.after_seconds = exit.after_seconds.saturating_add(seconds(time).ok()?),
            ("exit", [code]) => return Some(Exit { code: code.parse::<u8>().unwrap_or(0).into(), ..exit }),
            ("true", []) => exit.code = 0,
            ("false", []) => exit.code = 1,
            _ => return (!always_restarts).then_some(Exit { code: 0, ..exit }),
        }
    }
    Some(exit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simple_commands_are_understood() {
        let guess = |words: &[&str], always_restarts| {
            let command = words.iter().map(|&word| word.into()).collect();
            let exit = exit_of(&Container { command, ..Container::default() }, always_restarts)?;
            Some((exit.code, exit.after_seconds))
        };
        assert_eq!(guess(&["sleep", "300"], false), Some((0, 300)));
        assert_eq!(guess(&["sleep", "infinity"], false), None);
        assert_eq!(guess(&["/bin/sh", "-c", "sleep 5 && exit 3"], false), Some((3, 5)));
        assert_eq!(guess(&["/bin/false"], true), Some((1, 0)));
        assert_eq!(guess(&["make"], false), Some((0, 0)));
        assert_eq!(guess(&["httpd"], true), None);
        assert_eq!(guess(&[], false), None);
    }
}

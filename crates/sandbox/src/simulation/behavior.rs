//! What a pod's annotation asks for: a mode and options, as in `fail code=3 after=10s`.

use super::pod_view::Container;

const MODES: [(&str, Mode); 9] = [
    ("run", Mode::Run),
    ("succeed", Mode::Succeed),
    ("fail", Mode::Fail),
    ("crash-loop", Mode::Fail),
    ("hang", Mode::Hang),
    ("unready", Mode::Unready),
    ("image-pull-error", Mode::ImagePullError),
    ("reject", Mode::Reject),
    ("command", Mode::Command),
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mode {
    /// Runs on if it would be restarted anyway, and succeeds otherwise.
    #[default]
    Usual,
    Run,
    Succeed,
    Fail,
    Hang,
    Unready,
    ImagePullError,
    Reject,
    /// Guesses from each container's command.
    Command,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Behavior {
    pub mode: Mode,
    pub start_seconds: i64,
    pub stop_seconds: i64,
    run_seconds: i64,
    exit_code: Option<i32>,
}

/// How a container ends by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Exit {
    pub code: i32,
    pub after_seconds: i64,
}

impl Behavior {
    pub fn of(mode: Mode) -> Behavior {
        Behavior { mode, ..Behavior::default() }
    }

    pub fn parse(text: &str) -> Result<Behavior, String> {
        let mut behavior = Behavior::default();
        for word in text.split([' ', ',', '\n']).filter(|word| !word.is_empty()) {
            match word.split_once('=') {
                Some(("start", value)) => behavior.start_seconds = seconds(value)?,
                Some(("after", value)) => behavior.run_seconds = seconds(value)?,
                Some(("stop", value)) => behavior.stop_seconds = seconds(value)?,
                Some(("code", value)) => behavior.exit_code = Some(exit_code(value)?),
                Some((name, _)) => return Err(format!("{name:?} is not one of start, after, stop, code")),
                None if behavior.mode == Mode::Usual => behavior.mode = mode(word)?,
                None => return Err(format!("{word:?} follows another mode; choose one")),
            }
        }
        if behavior.exit_code.is_some() && behavior.mode != Mode::Fail {
            return Err("code goes with fail or crash-loop".into());
        }
        if behavior.run_seconds > 0 && !matches!(behavior.mode, Mode::Usual | Mode::Succeed | Mode::Fail) {
            return Err("after goes with succeed, fail or crash-loop".into());
        }
        Ok(behavior)
    }

    /// `None` for a container that runs until it is stopped.
    pub fn exit(&self, container: &Container, always_restarts: bool) -> Option<Exit> {
        let exit = |code| Some(Exit { code, after_seconds: self.run_seconds });
        match self.mode {
            Mode::Usual if !always_restarts => exit(0),
            Mode::Succeed => exit(0),
            Mode::Fail => exit(self.exit_code.unwrap_or(1)),
            Mode::Command => super::command::exit_of(container, always_restarts),
            _ => None,
        }
    }
}

fn mode(word: &str) -> Result<Mode, String> {
    let known = MODES.iter().find(|(name, _)| *name == word).map(|(_, mode)| *mode);
    known.ok_or_else(|| format!("{word:?} is not one of {}", MODES.map(|(name, _)| name).join(", ")))
}

fn exit_code(text: &str) -> Result<i32, String> {
    let code = text.parse().ok().filter(|code| (1..=255).contains(code));
    code.ok_or_else(|| format!("{text:?} is not an exit code from 1 to 255"))
}

/// Reads `30`, `30s`, `5m` or `2h`. Whole seconds are all that a pod's status can hold.
pub(super) fn seconds(text: &str) -> Result<i64, String> {
    let units = [("s", 1), ("m", 60), ("h", 3600), ("", 1)];
    let read =
        |(unit, scale): (&str, i64)| Some(i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * scale);
    units.into_iter().find_map(read).ok_or_else(|| format!("{text:?} is not a time such as 30s, 5m or 2h"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_and_options_combine() {
        let expected = Behavior {
            mode: Mode::Fail,
            start_seconds: 120,
            stop_seconds: 7,
            run_seconds: 5,
            exit_code: Some(3),
        };
        assert_eq!(Behavior::parse("fail code=3, after=5s start=2m stop=7"), Ok(expected));
        assert_eq!(Behavior::parse(""), Ok(Behavior::default()));
    }

    #[test]
    fn nonsense_is_named() {
        for (text, complaint) in [
            ("explode", "\"explode\" is not one of run, succeed"),
            ("fail hang", "another mode"),
            ("fail code=0", "from 1 to 255"),
            ("succeed code=2", "code goes with"),
            ("hang after=2s", "after goes with"),
            ("start=500ms", "not a time"),
            ("start=-1s", "not a time"),
            ("delay=1s", "\"delay\" is not one of"),
        ] {
            assert!(Behavior::parse(text).unwrap_err().contains(complaint), "{text}");
        }
    }
}

//! A value that is made from files, and follows them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

const LOOK_AT_MOST_EVERY: Duration = Duration::from_secs(1);

type Parse<T, const FILES: usize> = fn(&[Vec<u8>; FILES]) -> Result<T>;

#[derive(Debug)]
pub struct Reloading<T, const FILES: usize> {
    paths: [PathBuf; FILES],
    parse: Parse<T, FILES>,
    state: Mutex<State<T>>,
}

#[derive(Debug)]
struct State<T> {
    value: Arc<T>,
    looked: Instant,
    is_broken: bool,
}

impl<T, const FILES: usize> Reloading<T, FILES> {
    pub fn new(paths: [&Path; FILES], parse: Parse<T, FILES>) -> Result<Self> {
        let paths = paths.map(Path::to_owned);
        let state = State { value: load(&paths, parse)?, looked: Instant::now(), is_broken: false };
        Ok(Self { paths, parse, state: Mutex::new(state) })
    }

    /// The last good value stays while the files are missing, or only half replaced.
    pub fn get(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.looked.elapsed() >= LOOK_AT_MOST_EVERY {
            state.looked = Instant::now();
            let loaded = load(&self.paths, self.parse);
            let was_broken = std::mem::replace(&mut state.is_broken, loaded.is_err());
            match loaded {
                Ok(value) => state.value = value,
                Err(error) if !was_broken => tracing::warn!("keeping what was last read from {error:#}"),
                Err(_) => {}
            }
        }
        state.value.clone()
    }
}

fn load<T, const FILES: usize>(paths: &[PathBuf; FILES], parse: Parse<T, FILES>) -> Result<Arc<T>> {
    let mut contents = [const { Vec::new() }; FILES];
    for (content, path) in contents.iter_mut().zip(paths) {
        *content = std::fs::read(path).with_context(|| path.display().to_string())?;
    }
    let names = || paths.each_ref().map(|path| path.display().to_string()).join(" and ");
    parse(&contents).map(Arc::new).with_context(names)
}

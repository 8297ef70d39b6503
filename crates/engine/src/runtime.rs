//! The thread that the engine runs on.

use std::cell::Cell;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

thread_local! {
    static PAUSE: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// One thread is enough for the busiest control plane, and costs the least.
pub fn runtime() -> std::io::Result<Runtime> {
    let pause = || PAUSE.take().into_iter().for_each(std::thread::sleep);
    Builder::new_current_thread().enable_all().on_thread_park(pause).build()
}

/// When the thread next runs out of work, it lets news gather for this long. Waking once for many
/// replies and watch events costs far less than waking for each.
pub(crate) fn gather_news_for(pause: Option<Duration>) {
    PAUSE.set(pause);
}

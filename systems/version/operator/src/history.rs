//! The releases that a cluster has been given, newest first.

use evenkeel_model::Time;
use evenkeel_version_api::HistoryEntry;
use semver::Version;

const MAX_ENTRIES: usize = 100;
const NEWEST_KEPT: usize = 5;

pub fn begin(history: &mut Vec<HistoryEntry>, entry: HistoryEntry, now: Time) {
    if let Some(last) = history.first_mut() {
        last.completion_time.get_or_insert(now);
    }
    history.insert(
        0,
        HistoryEntry { state: HistoryEntry::PARTIAL.to_owned(), started_time: Some(now), ..entry },
    );
    while history.len() > MAX_ENTRIES {
        history.remove(least_telling(history));
    }
}

pub fn complete(history: &mut [HistoryEntry], now: Time) {
    if let Some(last) = history.first_mut() {
        last.state = HistoryEntry::COMPLETED.to_owned();
        last.completion_time.get_or_insert(now);
    }
}

/// The install, the newest few and the last completed always stay. Of the rest, the oldest goes
/// among those that say least about the way from one minor version to the next.
fn least_telling(history: &[HistoryEntry]) -> usize {
    let minor = |entry: &HistoryEntry| Version::parse(&entry.version).ok().map(|it| (it.major, it.minor));
    let worth = |at: usize| {
        let entry = &history[at];
        let newer = history[..at].iter().rfind(|it| it.is_completed()).map(minor);
        let older = history[at + 1..].iter().find(|it| it.is_completed()).map(minor);
        match (entry.is_completed(), newer) {
            (true, None) => 4,
            (true, _) if newer != Some(minor(entry)) || older != Some(minor(entry)) => 3,
            (false, Some(_)) if older.is_some() && older != newer => 2,
            (true, _) => 1,
            (false, _) => 0,
        }
    };
    (NEWEST_KEPT..history.len() - 1).rev().min_by_key(|at| worth(*at)).unwrap_or(NEWEST_KEPT)
}

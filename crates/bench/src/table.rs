//! Measurements, and their medians as a Markdown table.

use std::fmt;
use std::time::Duration;

use evenkeel_harness::Manager;

#[derive(Clone, Copy)]
enum Unit {
    Seconds,
    Mebibytes,
    Count,
}

pub struct Figure {
    label: String,
    unit: Unit,
    value: f64,
}

impl Figure {
    pub fn time(label: impl Into<String>, time: Duration) -> Self {
        Self { label: label.into(), unit: Unit::Seconds, value: time.as_secs_f64() }
    }

    pub fn memory(label: impl Into<String>, kibibytes: u64) -> Self {
        Self { label: label.into(), unit: Unit::Mebibytes, value: kibibytes as f64 / 1024.0 }
    }

    pub fn count(label: impl Into<String>, count: usize) -> Self {
        Self { label: label.into(), unit: Unit::Count, value: count as f64 }
    }
}

struct Row {
    label: String,
    unit: Unit,
    /// By manager.
    samples: [Vec<f64>; 2],
}

pub struct Table {
    title: String,
    rows: Vec<Row>,
    runs: [usize; 2],
}

impl Table {
    pub fn new(title: &str) -> Self {
        Self { title: title.into(), rows: Vec::new(), runs: [0; 2] }
    }

    /// Adds one run. Figures with one label are samples of one row.
    pub fn add(&mut self, manager: Manager, figures: Vec<Figure>) {
        self.runs[manager as usize] += 1;
        for Figure { label, unit, value } in figures {
            let index = self.rows.iter().position(|row| row.label == label).unwrap_or_else(|| {
                self.rows.push(Row { label, unit, samples: Default::default() });
                self.rows.len() - 1
            });
            self.rows[index].samples[manager as usize].push(value);
        }
    }

    /// A run that did not report a count had none to report.
    fn median(&self, row: &Row, manager: Manager) -> Option<f64> {
        let mut samples = row.samples[manager as usize].clone();
        samples.resize(samples.len().max(self.runs[manager as usize]), 0.0);
        samples.sort_by(f64::total_cmp);
        let upper = samples.get(samples.len() / 2)?;
        Some((samples[(samples.len() - 1) / 2] + upper) / 2.0)
    }
}

fn shown(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Seconds if value < 1.0 => format!("{value:.3} s"),
        Unit::Seconds => format!("{value:.1} s"),
        Unit::Mebibytes => format!("{value:.1} MiB"),
        Unit::Count => format!("{value:.0}"),
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ran = |manager: &Manager| self.runs[*manager as usize] > 0;
        let managers: Vec<_> = [Manager::Upstream, Manager::Evenkeel].into_iter().filter(ran).collect();
        let mut columns: Vec<_> = managers.iter().map(|manager| format!("{manager:?}")).collect();
        columns.extend((managers.len() == 2).then(|| "Ratio".into()));
        write!(f, "| {} | {} |\n|---|{}", self.title, columns.join(" | "), "---:|".repeat(columns.len()))?;
        for row in &self.rows {
            let medians: Vec<_> = managers.iter().filter_map(|&manager| self.median(row, manager)).collect();
            let mut cells: Vec<_> = medians.iter().map(|&median| shown(median, row.unit)).collect();
            if let [upstream, evenkeel] = medians[..] {
                cells.push(if upstream > 0.0 {
                    format!("{:.2}", evenkeel / upstream)
                } else {
                    String::new()
                });
            }
            write!(f, "\n| {} | {} |", row.label, cells.join(" | "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_of_medians_and_a_missing_count_is_zero() {
        let mut table = Table::new("Work");
        for (theirs, ours) in [(10, 1), (90, 4), (20, 5)] {
            table
                .add(Manager::Upstream, vec![Figure::count("Writes", theirs), Figure::count("Conflicts", 7)]);
            table.add(Manager::Evenkeel, vec![Figure::count("Writes", ours)]);
        }
        let expected = "| Work | Upstream | Evenkeel | Ratio |\n|---|---:|---:|---:|\n\
                        | Writes | 20 | 4 | 0.20 |\n| Conflicts | 7 | 0 | 0.00 |";
        assert_eq!(table.to_string(), expected);
    }
}

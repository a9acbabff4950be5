//! What a process costs and holds, read from `/proc`.

use std::fs;
use std::path::Path;
use std::time::Duration;

fn number_after(text: &str, key: &str) -> u64 {
    text.lines()
        .find_map(|line| {
            line.strip_prefix(key)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
        .unwrap_or(0)
}

fn for_each_thread(pid: u32, file: &str, read: impl Fn(&str) -> u64) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads
        .map(|thread| read(&fs::read_to_string(thread.path().join(file)).unwrap_or_default()))
        .sum()
}

/// Proportional set size: a page that several processes share counts in part for each.
pub fn pss_kib(pid: u32) -> u64 {
    number_after(
        &fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap(),
        "Pss:",
    )
}

pub fn open_files(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

pub fn has_open(pid: u32, path: &Path) -> bool {
    let files = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten();
    files
        .flatten()
        .any(|file| fs::read_link(file.path()).is_ok_and(|target| target == path))
}

pub fn wake_ups(pid: u32) -> u64 {
    for_each_thread(pid, "schedstat", |text| {
        text.split_whitespace()
            .nth(2)
            .map_or(0, |runs| runs.parse().unwrap())
    })
}

pub fn cpu_time(pid: u32) -> Duration {
    Duration::from_nanos(for_each_thread(pid, "schedstat", |text| {
        text.split(' ').next().unwrap().parse().unwrap_or(0)
    }))
}

/// That of the first thread alone, which in the broker is the one that all peers share.
pub fn main_thread_time(pid: u32) -> Duration {
    let text = fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    Duration::from_nanos(number_after(&text, ""))
}

/// Like [`cpu_time`], but with threads that have ended, and only to 10 ms.
pub fn total_cpu_time(pid: u32) -> Duration {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = text.rsplit(')').next().unwrap().split_whitespace();
    let ticks = fields
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<u64>().unwrap());
    Duration::from_millis(ticks.sum::<u64>() * 10)
}

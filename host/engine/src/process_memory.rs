//! How much memory this process may have, and how much it has, as Linux tells it.

use std::path::{Path, PathBuf};

/// Assumed where the system does not say. It is the chart's default limit.
const UNKNOWN_LIMIT: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProcessMemory {
    /// The lowest limit of the process's cgroups, or else the machine's memory.
    pub limit: u64,
    /// What the process holds that the kernel cannot reclaim.
    pub resident: u64,
}

impl ProcessMemory {
    pub fn measure() -> Self {
        Self::read_with(|path| {
            // A mount point need not be UTF-8.
            let bytes = std::fs::read(path).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        })
    }

    /// `read` gives a file's text, which is empty if there is no such file.
    fn read_with(read: impl Fn(&Path) -> String) -> Self {
        let in_proc = |name: &str| read(&Path::new("/proc").join(name));
        let files = limit_files(&in_proc("self/cgroup"), &in_proc("self/mountinfo"));
        // Without a limit, cgroup v2 says "max" and v1 gives a huge number.
        let limits = files.iter().filter_map(|file| read(file).trim().parse().ok());
        let machine = bytes_of("MemTotal:", &in_proc("meminfo"));
        Self {
            limit: limits.chain(machine).min().unwrap_or(UNKNOWN_LIMIT),
            resident: resident_in(&in_proc("self/status")),
        }
    }
}

/// What another process holds that the kernel cannot reclaim. It is 0 once that has ended.
pub(crate) fn resident_bytes_of(pid: u32) -> u64 {
    resident_in(&std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default())
}

fn resident_in(status: &str) -> u64 {
    match bytes_of("RssAnon:", status) {
        Some(own) => own.saturating_add(bytes_of("RssShmem:", status).unwrap_or(0)),
        // gVisor tells only the total.
        None => bytes_of("VmRSS:", status).unwrap_or(0),
    }
}

/// Reads a line such as `MemTotal:  2048 kB`.
fn bytes_of(key: &str, text: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    value.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}

/// The file that holds the memory limit, for the process's cgroup and each visible one above it.
fn limit_files(cgroups: &str, mountinfo: &str) -> Vec<PathBuf> {
    let names_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let cgroup_with = |is_wanted: &dyn Fn(&str) -> bool| {
        cgroups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            if is_wanted(controllers) { Some(Path::new(path)) } else { None }
        })
    };
    let mut files = Vec::new();
    for line in mountinfo.lines() {
        let Some((mount, filesystem)) = line.split_once(" - ") else { continue };
        let [_, _, _, root, mount_point, ..] = mount.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let (cgroup, file) = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => (cgroup_with(&str::is_empty), "memory.max"),
            ["cgroup", _, options] if names_memory(options) => {
                (cgroup_with(&names_memory), "memory.limit_in_bytes")
            }
            _ => continue,
        };
        // A container may have only its own cgroup mounted, under the name that the node knows.
        let below_root = cgroup.and_then(|cgroup| cgroup.strip_prefix(root).ok());
        for folder in below_root.unwrap_or(Path::new("")).ancestors() {
            files.push(Path::new(mount_point).join(folder).join(file));
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
    const V1: &str = "31 24 0:27 /pods/a /cg/cpu ro - cgroup cgroup rw,cpu\n\
        32 24 0:28 /pods/a /cg/memory ro - cgroup cgroup rw,memory";
    const MACHINE: u64 = 8 << 20;

    fn limit(cgroups: &str, mountinfo: &str, limits: &[(&str, &str)]) -> u64 {
        let system = [
            ("/proc/self/cgroup", cgroups),
            ("/proc/self/mountinfo", mountinfo),
            ("/proc/meminfo", "MemTotal:    8192 kB\nMemFree: 1 kB"),
        ];
        let read = |path: &Path| {
            let found = system.iter().chain(limits).find(|(name, _)| Path::new(name) == path);
            found.map_or("", |(_, text)| text).to_owned()
        };
        ProcessMemory::read_with(read).limit
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        assert_eq!(limit("0::/", V2, &[("/cg/memory.max", "1000\n")]), 1000);
        let nested = [
            ("/cg/pod/host/memory.max", "max\n"),
            ("/cg/pod/memory.max", "2000\n"),
            ("/cg/other/memory.max", "1\n"),
        ];
        assert_eq!(limit("0::/pod/host", V2, &nested), 2000);
        let v1 = [("/cg/memory/memory.limit_in_bytes", "3000\n")];
        assert_eq!(limit("5:cpu:/x\n4:memory:/pods/a\n0::/", &format!("{V2}\n{V1}"), &v1), 3000);
    }

    #[test]
    fn without_a_limit_the_machine_s_memory_counts() {
        assert_eq!(limit("0::/", V2, &[("/cg/memory.max", "max\n")]), MACHINE);
        let unlimited = [("/cg/memory/memory.limit_in_bytes", "9223372036854771712\n")];
        assert_eq!(limit("4:memory:/pods/a", V1, &unlimited), MACHINE);
        assert_eq!(limit(":\n::", " - \n1 2 3 4 5 - cgroup", &[]), MACHINE);
        assert_eq!(ProcessMemory::read_with(|_| String::new()).limit, UNKNOWN_LIMIT);
    }
}

//! The line of a call's log that is shown with its fault.
//!
//! That is the last line, unless the plugin crashed. Then a language's runtime prints the cause among
//! the lines of a stack trace, which say nothing by themselves.

use trimtab_decision::text;

/// What runtimes print around a cause, besides indented frames.
const TRACE_OPENINGS: [&str; 4] =
    ["note: run with `RUST_BACKTRACE", "note: Some details", "stack backtrace:", "[signal "];

#[derive(Default)]
pub(crate) struct LastWords {
    line: String,
    within: Within,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Text,
    /// The names of Go's frames are not indented.
    GoTrace,
    /// Python prints the cause after the frames.
    PythonTrace,
    /// componentize-py follows an exception with a panic of its own, which names no cause.
    AfterPythonCause,
    AfterPythonPanic,
}

impl LastWords {
    pub fn hear(&mut self, line: &str) {
        let is_indented = line.starts_with(char::is_whitespace);
        if line.trim().is_empty() || (is_indented && !self.line.is_empty()) {
            return;
        }
        if TRACE_OPENINGS.iter().any(|opening| line.starts_with(opening)) {
            return;
        }
        let opens_go_trace =
            line == "runtime stack:" || (line.starts_with("goroutine ") && line.ends_with("]:"));
        let is_go_frame =
            line.ends_with(')') || line.starts_with("created by ") || line.starts_with("...");
        let opens_panic = line.starts_with("thread '") && line.contains(" panicked at ");
        match self.within {
            _ if opens_go_trace => self.within = Within::GoTrace,
            _ if line.starts_with("Traceback (most recent call last)") => {
                self.within = Within::PythonTrace;
                self.keep(line);
            }
            Within::GoTrace if is_go_frame && !line.starts_with("panic: ") => {}
            Within::PythonTrace => {
                self.within = Within::AfterPythonCause;
                self.keep(line);
            }
            Within::AfterPythonCause if opens_panic => self.within = Within::AfterPythonPanic,
            Within::AfterPythonPanic => {}
            _ => {
                self.within = Within::Text;
                self.keep(line);
            }
        }
    }

    fn keep(&mut self, line: &str) {
        self.line = text::cut(line, text::EXPLANATION_BYTES).into_owned();
    }

    /// It is empty if the plugin said nothing.
    pub fn into_line(self) -> String {
        self.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_picked_from_each_language_s_crash() {
        let go = "starting\npanic: no zones (of 3)\n\ngoroutine 1 [running, locked to thread]:\n\
            main.init.0()\n\tplugin/main.go:9 +0x2\ncreated by main.run in goroutine 1\n\tplugin/main.go:3";
        let go_runtime = "fatal error: out of memory\n\nruntime stack:\nruntime.throw({0x1, 0x2})\n\
            \truntime/panic.go:1229 +0x3\n\ngoroutine 1 gp=0x1 m=0 [running]:\nruntime.main()\n\truntime/proc.go:1";
        let rust = "\nthread 'main' (1) panicked at src/lib.rs:4:5:\nassertion `left == right` failed\n  left: 1\n \
            right: 2\nnote: run with `RUST_BACKTRACE=1` environment variable to display a backtrace";
        let python = "Traceback (most recent call last):\n  File \"/0/app.py\", line 3, in describe\n    a[1]\n\
            KeyError: 1\n\nthread '<unnamed>' (1) panicked at runtime/src/lib.rs:1:1:\n\
            Python function threw an unexpected exception\nnote: run with `RUST_BACKTRACE=1` to see";
        let javascript = "TypeError: not a function\n    at describe (plugin.js:1:2)\n";
        let survived = "goroutine 1 [running]:\nmain.decide()\n\tplugin/main.go:9\nstill counting";
        for (output, cause) in [
            (go, "panic: no zones (of 3)"),
            (go_runtime, "fatal error: out of memory"),
            (rust, "assertion `left == right` failed"),
            (python, "KeyError: 1"),
            (javascript, "TypeError: not a function"),
            (survived, "still counting"),
            ("one\ntwo\n\n", "two"),
        ] {
            let mut words = LastWords::default();
            output.lines().for_each(|line| words.hear(line));
            assert_eq!(words.into_line(), cause);
        }
    }
}

//! Progress, messages and Ctrl-C. Progress and messages go to standard error.

use std::fmt::Display;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use splitgauss::runtime::{Observer, Progress, Runtime};

/// `timeout` and batch schedulers send one signal twice, to a process and to its group.
const SAME_SIGNAL: Duration = Duration::from_millis(200);

static SIGNALLED: OnceLock<Instant> = OnceLock::new();
static KILLED: AtomicBool = AtomicBool::new(false);

/// A first signal stops the job in good order, which removes its unfinished output. A later one does not wait.
pub fn catch_signals() {
    drop(ctrlc::set_handler(|| {
        if SIGNALLED.get_or_init(Instant::now).elapsed() > SAME_SIGNAL {
            std::process::exit(130);
        }
    }));
    #[cfg(unix)]
    catch_kills();
}

/// Turns SIGTERM and SIGHUP into Ctrl-C. One that is ignored, as under `nohup`, stays so.
#[cfg(unix)]
fn catch_kills() {
    extern "C" fn pass_on(_: libc::c_int) {
        KILLED.store(true, Ordering::SeqCst);
        // SAFETY: `raise` may be called from a signal handler.
        unsafe { libc::raise(libc::SIGINT) };
    }
    let handler: extern "C" fn(libc::c_int) = pass_on;
    for signal in [libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic and raises a signal.
        unsafe {
            if libc::signal(signal, handler as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Whether the job was stopped by a signal other than Ctrl-C, so that nobody may see that it was cut short.
pub fn was_killed() -> bool {
    KILLED.load(Ordering::SeqCst)
}

/// Prints a line. A closed standard error is no reason to lose the result.
pub fn say(line: impl Display) {
    drop(writeln!(std::io::stderr(), "{line}"));
}

/// Prints a result to standard output, whose reader may have seen enough and gone.
pub fn show(result: impl Display) {
    drop(writeln!(std::io::stdout(), "{result}"));
}

/// How a command runs.
#[derive(clap::Args)]
pub struct Running {
    /// Threads to use [default: all]. No result depends on it
    #[arg(long)]
    threads: Option<usize>,
    /// Print no progress and no report
    #[arg(short, long)]
    quiet: bool,
}

impl Running {
    pub fn runtime(&self) -> Runtime {
        Runtime { threads: self.threads, observer: Some(Arc::new(Bar { quiet: self.quiet, shown: Mutex::default() })) }
    }

    pub fn tell(&self, line: impl Display) {
        if !self.quiet {
            say(line);
        }
    }
}

struct Bar {
    quiet: bool,
    shown: Mutex<Option<(&'static str, ProgressBar)>>,
}

impl Observer for Bar {
    fn poll(&self, progress: Progress) -> ControlFlow<()> {
        if !self.quiet {
            let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
            shown.take_if(|(stage, _)| *stage != progress.stage);
            let (_, bar) = shown.get_or_insert_with(|| (progress.stage, new_bar(progress)));
            bar.set_position(progress.done);
            bar.tick();
        }
        if SIGNALLED.get().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn finish(&self) {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

/// A bar that clears itself when dropped, and draws nothing unless standard error is a terminal.
fn new_bar(progress: Progress) -> ProgressBar {
    let template =
        if progress.total > 0 { "{msg} {wide_bar} {percent}% {eta} left" } else { "{spinner} {msg} {elapsed}" };
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    ProgressBar::new(progress.total).with_style(style).with_message(progress.stage)
}

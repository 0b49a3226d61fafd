//! The `splitgauss` command, as a library so that the Python package can bring it too.

mod analyze;
mod demo;
mod failure;
#[cfg(doctest)]
mod manual;
mod mcmc;
mod sample;
mod settings;
mod solve;
mod summary;
mod terminal;

use std::ffi::OsString;

use clap::Parser;

/// Draws from very large Gaussians given by a precision matrix.
///
/// Exit status: 2 for bad input, 3 for no convergence, 1 for other failures.
#[derive(Parser)]
#[command(name = "splitgauss", bin_name = "splitgauss", version)]
enum Command {
    Sample(sample::Sample),
    Summary(summary::Summary),
    Solve(solve::Solve),
    Analyze(analyze::Analyze),
    Mcmc(Box<mcmc::Mcmc>),
    Demo(demo::Demo),
}

/// Runs the command line, whose first word is the program's name, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            drop(usage.print());
            return usage.exit_code() as u8;
        }
    };
    terminal::catch_signals();
    let outcome = match command {
        Command::Sample(command) => command.run(),
        Command::Summary(command) => command.run(),
        Command::Solve(command) => command.run(),
        Command::Analyze(command) => command.run(),
        Command::Mcmc(command) => command.run(),
        Command::Demo(command) => command.run(),
    };
    outcome.map_or_else(|failure| failure.announce(), |()| 0)
}

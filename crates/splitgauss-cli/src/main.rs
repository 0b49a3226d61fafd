//! The `splitgauss` command.

fn main() -> std::process::ExitCode {
    splitgauss_cli::run(std::env::args_os()).into()
}

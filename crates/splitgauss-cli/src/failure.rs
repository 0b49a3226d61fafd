use splitgauss::Error;

/// Why a command ended without its result.
pub struct Failure {
    status: u8,
    message: String,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    /// Prints the message, and returns the exit status.
    pub fn announce(self) -> u8 {
        crate::terminal::say(format_args!("splitgauss: {}", self.message));
        self.status
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Input(_) | Error::NotPositiveDefinite(_) => 2,
            Error::Convergence(_) => 3,
            Error::Interrupted => 130,
            _ => 1,
        };
        // The library names its options as Rust and Python spell them.
        let flags = [
            ("triangle=", "--triangle="),
            ("max_cycles", "--max-cycles"),
            ("tol=", "--tol="),
            ("null_space", "--null-space"),
        ];
        let message = flags.iter().fold(error.to_string(), |message, (option, flag)| message.replace(option, flag));
        Self { status, message }
    }
}

impl From<splitgauss_io::Error> for Failure {
    fn from(error: splitgauss_io::Error) -> Self {
        match error {
            splitgauss_io::Error::Core(error) => error.into(),
            splitgauss_io::Error::Input(message) => Self { status: 2, message },
            splitgauss_io::Error::Output(message) => Self { status: 1, message },
        }
    }
}

//! Markov chains on disk: a run that keeps a checkpoint, and its trace as an archive.

use std::io::{ErrorKind, Write};
use std::path::Path;

use splitgauss::mcmc::{Checkpoint, Diagnostics, Sampler, Start, Target, Trace};
use splitgauss::{Error as Core, Stream};

use crate::error::require;
use crate::output::{Pending, Values, write_arrays};
use crate::{Error, Result, check_writable};

/// The stream of a run.
#[derive(Clone, Copy)]
pub enum Seeding {
    /// The user's own, which a checkpoint must share.
    Given(Stream),
    /// A random one, which a checkpoint's replaces.
    Random(Stream),
}

/// Runs chains, and returns whatever they drew with how the run ended.
///
/// With a `checkpoint`, the run goes on from that file if it exists, and keeps it up to date.
pub fn run_chains(
    sampler: &Sampler,
    target: Target,
    seeding: Seeding,
    checkpoint: Option<&Path>,
) -> (Option<Trace>, Result<()>) {
    let saved = match checkpoint.map(|path| open(path, sampler, seeding)).transpose() {
        Ok(saved) => saved.flatten(),
        Err(error) => return (None, Err(error)),
    };
    let (Seeding::Given(stream) | Seeding::Random(stream)) = seeding;
    let save = checkpoint.map(|path| {
        move |state: Checkpoint| {
            let file = Pending::create(path).and_then(|file| file.write(|out| out.write_all(&state.to_bytes())));
            file.and_then(Pending::commit).map_err(Core::callback)
        }
    });
    match sampler.run_from(
        target,
        saved.as_ref().map_or(Start::Fresh(stream), Start::Saved),
        save.as_ref().map(|save| save as _),
    ) {
        Ok(trace) => (Some(trace), Ok(())),
        Err(stopped) => {
            let own = if let Core::Callback(error) = &stopped.error {
                error.cause().downcast_ref::<Error>().cloned()
            } else {
                None
            };
            (stopped.trace.map(|trace| *trace), Err(own.unwrap_or(stopped.error.into())))
        }
    }
}

/// The checkpoint at `path`, unless the file is missing or empty.
fn open(path: &Path, sampler: &Sampler, seeding: Seeding) -> Result<Option<Checkpoint>> {
    check_writable(path)?;
    let bytes = match std::fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|cause| Error::unreadable(cause).at(path.display()))?,
    };
    let checked = || {
        let saved = Checkpoint::from_bytes(&bytes)?;
        let (chains, asked) = (saved.chains().len(), sampler.chains);
        require!(chains == asked, "the checkpoint is of another run: it has {chains} chains, not {asked}");
        let is_other = matches!(seeding, Seeding::Given(stream) if stream != saved.stream());
        require!(!is_other, "the checkpoint is of another run: its seed differs");
        Ok(saved)
    };
    (!bytes.is_empty()).then(checked).transpose().map_err(|error: Error| error.at(path.display()))
}

/// Writes a trace and its diagnostics as `numpy.savez` does, under the names that they have in Python.
pub fn write_trace(path: &Path, trace: &Trace, diagnostics: &[Diagnostics]) -> Result<()> {
    let column = |of: fn(&Diagnostics) -> f64| diagnostics.iter().map(of).collect::<Vec<_>>();
    let kept: Vec<i64> = trace.kept.iter().map(|&unknown| unknown as i64).collect();
    let (shape, n) = ([trace.chains, trace.length, kept.len()], [trace.mean.len()]);
    write_arrays(
        path,
        &[
            ("draws", &shape, Values::Reals(&trace.draws)),
            ("kept", &shape[2..], Values::Integers(&kept)),
            ("mean", &n, Values::Reals(&trace.mean)),
            ("sd", &n, Values::Reals(&trace.sd)),
            ("rhat", &shape[2..], Values::Reals(&column(|one| one.rhat))),
            ("ess", &shape[2..], Values::Reals(&column(|one| one.ess_bulk))),
            ("ess_tail", &shape[2..], Values::Reals(&column(|one| one.ess_tail))),
            ("acceptance", &[], Values::Reals(&[trace.acceptance])),
            ("accepted", &shape[..2], Values::Reals(&trace.accepted)),
            ("diverging", &shape[..2], Values::Flags(&trace.diverging)),
        ],
    )
}

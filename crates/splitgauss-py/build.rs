//! With the feature `notices`, gathers the licences of the crates that are linked in. The wheel carries the result.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "notices")]
    notices::write().expect("the dependencies' licence notices can be gathered");
}

#[cfg(feature = "notices")]
mod notices {
    use std::collections::{BTreeMap, BTreeSet};
    use std::error::Error;
    use std::fmt::Write;
    use std::path::{Path, PathBuf};
    use std::process::Command;
    use std::{env, fs};

    use serde_json::Value;

    type Result<T> = std::result::Result<T, Box<dyn Error>>;

    const NAMES: [&str; 6] = ["licen", "unlicen", "copying", "copyright", "notice", "authors"];
    const INTRODUCTION: &str = "The compiled part of splitgauss includes Rust's standard library (MIT OR Apache-2.0, \
        https://github.com/rust-lang/rust)\nand these crates. The notices that they come with follow the list.\n\n";

    pub fn write() -> Result<()> {
        let metadata = metadata()?;
        println!("cargo::rerun-if-changed={}/Cargo.lock", text(&metadata["workspace_root"]));
        let linked = linked(&metadata);
        let is_foreign = |package: &&Value| linked.contains(text(&package["id"])) && !package["source"].is_null();
        let (mut page, mut holders) = (INTRODUCTION.to_owned(), BTreeMap::<String, Vec<String>>::new());
        for package in list(&metadata["packages"]).iter().filter(is_foreign) {
            let name = format!("{} {}", text(&package["name"]), text(&package["version"]));
            let mut files = files(Path::new(text(&package["manifest_path"])).with_file_name(""), false)?;
            files.sort();
            write!(page, "{name}: {} {}", text(&package["license"]), text(&package["repository"]))?;
            if files.is_empty() {
                let authors: Vec<&str> = list(&package["authors"]).iter().map(text).collect();
                write!(page, " (no notice of its own; authors: {})", authors.join(", "))?;
            }
            writeln!(page)?;
            for file in files {
                let notice = String::from_utf8_lossy(&fs::read(file)?).trim_end().replace("\r\n", "\n");
                holders.entry(notice).or_default().push(name.clone());
            }
        }
        for (notice, names) in holders {
            writeln!(page, "\n{0}\n{1}\n{0}\n\n{notice}", "=".repeat(80), names.join("\n"))?;
        }
        Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("THIRD-PARTY-NOTICES.txt"), page)?)
    }

    fn metadata() -> Result<Value> {
        let (target, features) = (env::var("TARGET")?, env::var("CARGO_CFG_FEATURE")?);
        let arguments = ["metadata", "--format-version=1", "--filter-platform", &target, "--features", &features];
        let output = Command::new(env::var("CARGO")?).args(arguments).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// The ids of this crate and of all that it depends on, but for builds and tests.
    fn linked(metadata: &Value) -> BTreeSet<&str> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![text(&metadata["resolve"]["root"])]);
        while let Some(id) = pending.pop() {
            let node = list(&metadata["resolve"]["nodes"]).iter().find(|node| node["id"] == id);
            let links = node.filter(|_| found.insert(id)).map_or(&[][..], |node| list(&node["deps"]));
            let is_normal = |link: &&Value| list(&link["dep_kinds"]).iter().any(|kind| kind["kind"].is_null());
            pending.extend(links.iter().filter(is_normal).map(|link| text(&link["pkg"])));
        }
        found
    }

    /// The files in `folder` that are named as notices are, or lie in a folder that is.
    fn files(folder: PathBuf, is_all: bool) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().to_lowercase();
            if is_all || NAMES.iter().any(|start| name.starts_with(start)) {
                found.extend(if entry.path().is_dir() { files(entry.path(), true)? } else { vec![entry.path()] });
            }
        }
        Ok(found)
    }

    fn text(value: &Value) -> &str {
        value.as_str().unwrap_or_default()
    }

    fn list(value: &Value) -> &[Value] {
        value.as_array().map_or(&[], Vec::as_slice)
    }
}

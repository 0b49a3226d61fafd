use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use proptest::prelude::*;
use splitgauss_io::{
    ArrayWriter, Error, Result, check_table_writable, check_writable, read_matrix, read_vector, write_npz, write_png,
    write_table,
};
use tempfile::tempdir;

use crate::support::{assert_refused, dense, read, seeded};

fn write_array(path: &Path, shape: &[usize], values: &[f64]) -> Result<()> {
    let mut writer = ArrayWriter::create(path, shape)?;
    values.chunks(2).try_for_each(|piece| writer.write(piece))?;
    writer.finish()
}

fn member(path: &Path, name: &str) -> Vec<u8> {
    let mut content = Vec::new();
    zip::ZipArchive::new(File::open(path).unwrap()).unwrap().by_name(name).unwrap().read_to_end(&mut content).unwrap();
    content
}

fn file_count(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn an_array_is_laid_out_by_rows() {
    let folder = tempdir().unwrap();
    let (csv, npy) = (folder.path().join("x.CSV"), folder.path().join("x.Npy"));
    write_array(&csv, &[2, 3], &[0.1, -2.0, 1e-300, f64::NAN, f64::INFINITY, 0.0]).unwrap();
    assert_eq!(fs::read_to_string(&csv).unwrap(), "0.1,-2.0,1e-300\nNaN,inf,0.0\n");
    write_array(&npy, &[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
    assert_eq!(read_matrix(&npy), Ok(dense(&[[1, 2, 3], [4, 5, 6]])));
    let content = fs::read(&npy).unwrap();
    assert_eq!((content.len(), content[127]), (128 + 48, b'\n'));
    assert!(content.starts_with(b"\x93NUMPY\x01\x00\x76\x00{'descr': '"));
    assert_eq!(file_count(folder.path()), 2);
}

#[test]
fn a_table_is_written_in_each_format() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let columns: [(&str, &[f64]); 3] = [("mean", &[1.0, 2.0]), ("=1+1", &[3.0, 4.0]), ("P(x>\"a\",b)", &[5.0, 6.0])];
    for name in ["t.csv", "t.npy", "t.npz"] {
        write_table(&path(name), &columns).unwrap();
    }
    let text = fs::read_to_string(path("t.csv")).unwrap();
    assert_eq!(text, "mean,'=1+1,\"P(x>\"\"a\"\",b)\"\n1.0,3.0,5.0\n2.0,4.0,6.0\n");
    assert_eq!(read_matrix(&path("t.npy")), Ok(dense(&[[1, 3, 5], [2, 4, 6]])));
    assert_eq!(read(read_vector, "b", member(&path("t.npz"), "=1+1.npy")), Ok(vec![3.0, 4.0]));
}

#[test]
fn an_archive_and_a_picture_come_back() {
    let folder = tempdir().unwrap();
    let (npz, png) = (folder.path().join("t.npz"), folder.path().join("p.png"));
    write_npz(&npz, &[("scalar", &[], &[7.0]), ("draws", &[1, 2], &[1.0, 2.0])]).unwrap();
    assert_eq!(read(read_matrix, "a", member(&npz, "draws.npy")), Ok(dense(&[[1, 2]])));
    assert_refused(read_matrix(&npz), "holds no sparse matrix");

    let rgb: Vec<u8> = (0..18).collect();
    write_png(&png, 3, 2, &rgb).unwrap();
    let mut pixels = [0; 18];
    let mut reader = png::Decoder::new(BufReader::new(File::open(png).unwrap())).read_info().unwrap();
    let frame = reader.next_frame(&mut pixels).unwrap();
    assert_eq!((frame.width, frame.height, &pixels[..]), (3, 2, &rgb[..]));
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    let folder = tempdir().unwrap();
    let path = &folder.path().join("x.csv");
    fs::write(path, "old").unwrap();
    let mut abandoned = ArrayWriter::create(path, &[100_000]).unwrap();
    abandoned.write(&vec![1.0; 100_000]).unwrap();
    assert_eq!(fs::read(path).unwrap(), b"old");
    drop(abandoned);
    let mut overfilled = ArrayWriter::create(path, &[1]).unwrap();
    overfilled.write(&[1.0]).unwrap();
    assert_refused(overfilled.write(&[2.0]), "2 values were given for an array of 1");
    assert!(matches!(overfilled.finish(), Err(Error::Output(_))));

    assert_refused(write_array(path, &[3], &[1.0]), "only 1 values");
    assert_refused(write_array(path, &[1, 1, 1], &[1.0]), "use .npy");
    assert_refused(write_array(&path.with_extension("txt"), &[1], &[1.0]), "must end in .npy or .csv");
    assert_refused(check_table_writable(&path.with_extension("")), "must end in .csv or .npy or .npz");
    assert_refused(write_table(path, &[("a", &[1.0]), ("b", &[])]), "column b has 0 values");
    assert_refused(write_npz(path, &[("a", &[2], &[1.0])]), "1 values for shape [2]");
    assert_refused(write_npz(path, &[("a", &[], &[1.0]), ("a", &[], &[1.0])]), "two arrays are named a");
    assert_refused(write_png(path, 2, 2, &[0; 3]), "do not make 2 x 2 pixels");
    assert_refused(write_png(path, 0, 2, &[]), "cannot be 0 x 2");
    assert_eq!(check_writable(path), Ok(()));
    assert_eq!((fs::read(path).unwrap(), file_count(folder.path())), (b"old".to_vec(), 1));
}

#[test]
fn a_place_that_cannot_be_written_is_refused_at_once() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("folder.npy")).unwrap();
    for (name, cause) in [("missing/x.npy", "its folder does not exist"), ("folder.npy", "it is a folder")] {
        let path = folder.path().join(name);
        for outcome in [check_writable(&path), ArrayWriter::create(&path, &[1]).map(drop)] {
            assert!(matches!(&outcome, Err(Error::Output(message)) if message.contains(cause)), "{outcome:?}");
        }
    }
}

#[cfg(unix)]
#[test]
fn permissions_and_links_are_as_after_an_ordinary_write() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempdir().unwrap();
    let [ordinary, ours, link] = ["ordinary", "x.csv", "link.csv"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&ordinary, "").unwrap();
    write_array(&ours, &[1], &[1.0]).unwrap();
    assert_eq!(mode(&ours), mode(&ordinary));

    fs::set_permissions(&ours, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&ours, &link).unwrap();
    write_array(&link, &[1], &[2.0]).unwrap();
    assert_eq!((link.is_symlink(), mode(&ours), read_vector(&ours)), (true, 0o600, Ok(vec![2.0])));

    fs::set_permissions(&ours, fs::Permissions::from_mode(0o400)).unwrap();
    assert!(matches!(check_writable(&ours), Err(Error::Output(_))));
}

/// A limit on file size stands in for a full disk. It binds a whole process, so the test runs itself again under it.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_old_file_and_nothing_else() {
    const LIMITED: &str = "SPLITGAUSS_TEST_FILE_SIZE_IS_LIMITED";
    if std::env::var_os(LIMITED).is_none() {
        let script = "trap '' XFSZ; ulimit -f 1; exec \"$0\" a_full_disk";
        let mut shell = std::process::Command::new("sh");
        let run = shell.args(["-c", script]).arg(std::env::current_exe().unwrap()).env(LIMITED, "1").output().unwrap();
        assert!(String::from_utf8_lossy(&run.stdout).contains("ok. 1 passed") && run.stderr.is_empty(), "{run:?}");
        return;
    }
    for count in [1000, 100_000] {
        for name in ["x.csv", "x.npy", "x.npz"] {
            let folder = tempdir().unwrap();
            let (path, values) = (folder.path().join(name), vec![0.25; count]);
            fs::write(&path, "old").unwrap();
            assert!(matches!(write_table(&path, &[("x", &values)]), Err(Error::Output(_))));
            assert!(write_array(&path, &[count], &values).is_err());
            assert_eq!((fs::read(&path).unwrap(), file_count(folder.path())), (b"old".to_vec(), 1));
        }
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn every_bit_survives_a_round_trip(bits in prop::collection::vec(any::<u64>(), 1..200)) {
        let special = [-0.0, f64::MAX, 5e-324, f64::NEG_INFINITY];
        let values: Vec<f64> = bits.into_iter().map(f64::from_bits).filter(|value| !value.is_nan()).chain(special).collect();
        let folder = tempdir().unwrap();
        for name in ["x.csv", "x.npy"] {
            let path = folder.path().join(name);
            write_array(&path, &[values.len()], &values).unwrap();
            prop_assert!(read_vector(&path).unwrap().into_iter().map(f64::to_bits).eq(values.iter().map(|value| value.to_bits())));
        }
    }
}

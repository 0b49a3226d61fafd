//! Files written by others, in the folder that `SPLITGAUSS_DATA` names, against what its `SOURCES.md` records.

use std::fs;
use std::path::{Path, PathBuf};

use splitgauss_io::{read_graph, read_matrix, read_vector};

use crate::support::assert_refused;

/// Calls `check` with each matrix or graph in a folder, and with its row in the tables of `SOURCES.md`.
fn for_each_file(folder: &str, check: impl Fn(&Path, &str)) {
    let Some(root) = std::env::var_os("SPLITGAUSS_DATA").map(PathBuf::from) else {
        println!("skipped: SPLITGAUSS_DATA is not set");
        return;
    };
    let sources = fs::read_to_string(root.join("SOURCES.md")).unwrap();
    let names = fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| !name.contains(".csv")).collect();
    assert!(!names.is_empty());
    for name in names {
        let row = sources.lines().find(|line| line.starts_with(&format!("| `{name}`"))).unwrap();
        check(&root.join(folder).join(name), row);
    }
}

/// The numbers in the third cell of a row.
fn recorded(row: &str) -> Vec<f64> {
    row.split('|').nth(3).unwrap().split([' ', ',']).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn formats_give_what_scipy_reads() {
    for_each_file("formats", |path, row| {
        if row.contains("complex") {
            assert_refused(read_matrix(path), "complex");
        } else if row.contains("`vector") {
            assert_eq!(read_vector(path), Ok(vec![101.0, 202.0, 0.0, 404.0]));
        } else {
            let expected = if row.contains("3 x 3 identity") { vec![3.0; 4] } else { recorded(row) };
            let matrix = read_matrix(path).unwrap();
            assert_eq!([matrix.rows(), matrix.cols(), matrix.nnz()].map(|size| size as f64), expected[..3], "{row}");
            assert!((matrix.values().iter().sum::<f64>() / expected[3] - 1.0).abs() < 1e-9, "{row}");
        }
    });
}

#[test]
fn matrices_have_their_recorded_size() {
    for folder in ["matrices", "meshes"] {
        for_each_file(folder, |path, row| {
            let (matrix, expected) = (read_matrix(path).unwrap(), recorded(row));
            assert_eq!(
                (matrix.rows() as f64, matrix.nnz() as f64),
                (expected[0], expected[expected.len() - 1]),
                "{row}"
            );
        });
    }
}

#[test]
fn graphs_have_their_recorded_nodes_edges_and_islands() {
    for_each_file("graphs", |path, row| {
        let (graph, expected) = (read_graph(path).unwrap(), recorded(row));
        let isolated = (0..graph.rows()).filter(|&node| graph.row_len(node) == 0).count();
        let found = [graph.rows(), graph.nnz() / 2, isolated].map(|count| count as f64);
        assert_eq!(found, [expected[0], expected[1], expected[3]], "{row}");
        if path.ends_with("germany.graph") {
            assert_eq!(read_graph(&path.with_file_name("germany_zero_based.graph")), Ok(graph));
        }
    });
}

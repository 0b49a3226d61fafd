use splitgauss_io::read_graph;

use crate::support::{assert_refused, dense, gzip, read};

#[test]
fn every_format_gives_the_same_graph() {
    let path_and_island = dense(&[[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]);
    let cases = [
        ("a.graph", "4\n1 1 2\n2 2 1 3\n3 1 2\n4 0\n"),
        ("a.graph", "# from 0, shuffled\r\n4\r\n3 0\r\n1 2 0\r\n 2\r\n0 1 1\r\n2 1 1"),
        ("a.graph", "4 1 1 2 2 2 1 3 3 1 2 4e+00 0"),
        ("one-way, looped and repeated.graph", "4\n1 3 2 2 1\n2 0\n3 1 2\n4 1 4\n"),
        ("a.gal", "4\n2 2\n1 3\n1 1\n2\n4 0\n\n3 1\n2\n"),
        ("a.GAL", "4\n70 1\n30\n30 2\n70 50\n50 1\n30\n10 0\n"),
        ("a.txt", "0 4 my layer NAME\nWake 1\nAshe\nAshe 2\nWake Lee\nLee 1\nAshe\nDare 0\n\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 3\n2 1\n3 2\n4 4\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n4 4 3\n1 2 1\n2 3 1\n3 2 1\n"),
    ];
    for (name, text) in cases {
        assert_eq!(read(read_graph, name, text).as_ref(), Ok(&path_and_island), "{text}");
        assert_eq!(read(read_graph, &format!("{name}.gz"), gzip(text)).as_ref(), Ok(&path_and_island), "{text}");
    }
}

#[test]
fn a_matrix_keeps_its_weights_if_they_make_a_graph() {
    let weights = |body| read(read_graph, "a.mtx", format!("%%MatrixMarket matrix coordinate real general\n{body}"));
    assert_eq!(weights("2 2 2\n1 2 3\n1 1 -5\n"), Ok(dense(&[[0, 3], [3, 0]])));
    assert_refused(weights("2 2 2\n1 2 0.5\n2 1 1\n"), "(1, 2) and (2, 1), counted from 1, are 0.5 and 1");
    assert_refused(weights("2 2 1\n2 1 -1\n"), "entry (2, 1), counted from 1, is -1");
    assert_refused(weights("2 2 1\n2 1 nan\n"), "is NaN");
    assert_refused(weights("2 3 0\n"), "square");
}

#[test]
fn faults_in_lists_are_named() {
    let cases = [
        ("a.graph", "3\n1 1 2\n2 1 1\n", "a.graph: line 3: the file ends after 2 of its 3 nodes"),
        ("a.graph", "2\n1 1 2\n2 2 1\n", "line 3: the file ends inside the list of node 2"),
        ("a.graph", "1\n1 0\n2 0\n", "line 3: there are more nodes than the 1"),
        ("a.graph", "3\n1 1 2 3\n2 0\n3 0\n", "line 2: the neighbours of node 1 do not match its count"),
        ("a.graph", "3\n1 2 2\n2 1 1\n3 0\n", "line 3: the neighbours of node 1 do not match"),
        ("a.graph", "2\n1 1 7\n2 0\n", "line 2: `7` is not the id of one of 2 nodes"),
        ("a.graph", "2\n1 1 0\n2 0\n", "line 2: node 1 has neighbour 0, which is not a node"),
        ("a.graph", "2\n0 0\n2 0\n", "both 0 and 2"),
        ("a.graph", "3\n1 0\n1 0\n3 0\n", "line 3: node 1 is listed twice"),
        ("a.graph", "2\n1 x\n", "line 2: `x` is not a count"),
        ("a.gal", "2\nWake 1\nLee\nAshe 0\n", "line 2: node `Wake` has neighbour `Lee`"),
        ("a.gal", "2\nWake 0\nWake 0\n", "line 3: node `Wake` is listed twice"),
        ("a.csv", "from,to\n1,2\n", "line 1: `from,to` is not the number of nodes"),
        ("a.gal", "", "empty"),
    ];
    for (name, text, cause) in cases {
        assert_refused(read(read_graph, name, text), cause);
    }
}

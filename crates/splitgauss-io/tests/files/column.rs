use proptest::prelude::*;
use splitgauss_io::{Result, read_vector};

use crate::support::{assert_refused, read, seeded};

fn column(content: impl AsRef<[u8]>) -> Result<Vec<f64>> {
    read(read_vector, "b.csv", content)
}

#[test]
fn what_programs_and_spreadsheets_save_gives_the_clean_result() {
    for text in [
        "0\n-2.25\n30",
        "\u{feff}0\r\n-2.25\r\n30\r\n\r\n",
        "0\r−2.25\r3D1\r",
        "y\r\r\n0\r\r\n-2.25\r\r\n30\r\r\n",
        "\n# made by savetxt\n\n  0.0e+00\n  -2.25e+00\n# halfway\n  3.0e+01\n",
        "2024 survey, north\n\nshift (mm)\n0\n-2.25\n30\n",
        "Survey\n\"\"\nshift\n0\n-2.25\n30\n",
        "\"y\"\n\"0\"\n\"-2.25\"\n\"30\"\n",
        "y,\n0,\n-2.25,\n30,\n,\n",
        ",0\n,-2.25\n,30\n",
        "\t0\n\t-2.25\n\t30\n",
        ",Survey\n,y\n,0\n,-2.25\n,30\n",
        "0\n-2,25\n30\n",
        "y\n0,0\n-2,25\n30,0\n",
        "0\n\"-2,25\"\n30\n",
        "sep=;\ny;\n0;\n-2,25;\n30;\n",
        ",0\n0,0.0\n1,-2.25\n2,30.0\n",
        ",y\nnorth,0\n\"south, far\",-2.25\nwest,30\n",
        "\"\",\"x\"\n\"1\",0\n\"2\",-2.25\n\"3\",30\n",
        "\"\";\"x\"\n\"1\";0\n\"2\";-2,25\n\"3\";30\n",
        "\"x\"\n\"1\" 0\n\"2\" -2.25\n\"3\" 30\n",
        "id\ty\n1\t0\n\n2\t-2,25\n3\t30\n",
        "0,-2.25,30\n",
        "0 -2.25   30\n",
    ] {
        assert_eq!(column(text), Ok(vec![0.0, -2.25, 30.0]), "{text:?}");
    }
    assert_eq!(column(b"H\xf6he\n1\n2\n"), Ok(vec![1.0, 2.0]));
    assert_eq!(column("id,count\n1,5\n2,7\n"), Ok(vec![5.0, 7.0]));
    assert_eq!(column("0,125\n1,234\n7\n"), Ok(vec![0.125, 1.234, 7.0]));
}

#[test]
fn a_missing_value_keeps_its_place() {
    let shown = |text: &str| format!("{:?}", column(text).unwrap());
    for mark in ["NA", "NaN", "nan", "#N/A", "n/a", "\"\""] {
        assert_eq!(shown(&format!("y\n1\n{mark}\n3\n")), "[1.0, NaN, 3.0]");
        assert_eq!(shown(&format!("{mark}\n2\n{mark}\n")), "[NaN, 2.0, NaN]");
    }
    assert_eq!(shown(",y\n0,\n1,2\n2,\n"), "[NaN, 2.0, NaN]");
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_its_line() {
    let cases = [
        ("1\n\n3\n", "b.csv: line 2: a blank line may be a missing value"),
        ("y\n\n2\n3\n", "line 2: a blank line"),
        ("Survey\n\"\"\n2\n3\n", "line 2: a blank line"),
        ("\"\"\n\"1\"\n\"2\"\n", "line 1: `\"\"` may be a missing value or the empty header"),
        ("\"\"\n0,5\n1,7\n", "empty header of row numbers"),
        ("1\n2\u{a0}500\n", "line 2: `2\\u{a0}500`"),
        ("1;\n;\n3;\n", "line 2: a blank line"),
        ("1,5\n2,7\n", "line 1: `1,5` may be one number with a decimal comma or two columns"),
        ("7\n\"1,234\"\n", "line 2: the mark in `1,234` may separate decimals or thousands"),
        ("1;7\n2;1.234\n", "line 2: the mark in `1.234`"),
        ("0.5\n\"1,234\"\n", "line 2: `1,234` and `0.5` on line 1 mix commas and points"),
        ("1\n\"1,234.5\"\n", "line 2: `1,234.5` is not a plain number"),
        ("1.2.3\n4\n", "line 1: `1.2.3`"),
        ("$5\n4\n", "line 1: `$5`"),
        ("５\n4\n", "line 1: `５`"),
        ("#DIV/0!\n4\n", "line 1: `#DIV/0!`"),
        ("1\n####\n4\n", "line 2: `####`"),
        ("y\nabout 5\n4\n", "line 2: `about 5` may be a header or a value"),
        ("1\ntwo\n3\n", "line 2: `two` is not a number"),
        ("a,b\n0.5,1\n0.7,2\n", "line 2: `0.5,1` has several columns"),
        ("id,y\n1,5\n3,6\n", "line 3: `3,6` has several columns"),
        ("id,y\n1,5\n2,6\nTotal,11\n", "line 4: `Total,11`"),
        ("id,y,E\n1,5,2\n2,6,3\n", "line 2: `1,5,2` has several columns"),
        ("id,y\n1,\n2,\n", "column `y` has no values"),
        ("1 5\n2\n", "line 2: `2` has too few cells"),
        ("name,y\nnorth,1\n", "line 2: `north,1` is text"),
        ("% a\n%%MatrixMarket vector array real general\n1\n5\n", "line 2: the Matrix Market banner"),
        ("\n\n", "holds no values"),
    ];
    for (text, cause) in cases {
        assert_refused(column(text), cause);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_mix_of_habits_is_misread(
        hundredths in prop::collection::vec(prop_oneof![Just(0), -300..300, -900_000..900_000], 2..8),
        separator in prop::sample::select(&[",", ";", "\t"]),
        end in prop::sample::select(&["\n", "\r\n", "\r"]),
        first_label in prop::option::of(0..2usize),
        [header, decimal_comma, quoted, trailing] in any::<[bool; 4]>(),
    ) {
        let values: Vec<f64> = hundredths.into_iter().map(|value: i32| f64::from(value) / 100.0).collect();
        let decimal_comma = decimal_comma && (quoted || separator != ",");
        let line = |label: String, cell: String| {
            let cells = first_label.map(|_| label).into_iter().chain([cell]).chain(trailing.then(String::new));
            cells.map(|cell| if quoted { format!("\"{cell}\"") } else { cell }).collect::<Vec<_>>().join(separator) + end
        };
        let mut text = if header { line(String::new(), "y".into()) } else { String::new() };
        for (label, value) in (first_label.unwrap_or(0)..).zip(&values) {
            text += &line(label.to_string(), value.to_string().replace('.', if decimal_comma { "," } else { "." }));
        }
        match column(&text) {
            Ok(read) => prop_assert_eq!(read, values, "{:?}", text),
            refused => assert_refused(refused, "decimal comma or two columns"),
        }
    }
}

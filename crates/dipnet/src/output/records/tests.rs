use std::fs;
use std::path::PathBuf;

use rusqlite::types::Value;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::output::sort::Sorter;

const ROWS: [&str; 2] = [
    r#"{"名":"=1+1","id":1669700100971536389,"huge":-123456789012345678901234567890,"x":-1,"mix":"007","ok":true}"#,
    r#"{"名":"孙,\"悟空\"\n","id":2,"huge":3,"x":2.5,"mix":7,"ok":null,"@tags":["a",{"b":1}]}"#,
];

fn written(dir: &TempDir, name: &str, columns: Option<&[String]>, rows: &[&str]) -> Result<PathBuf, Error> {
    let mut sorter = Sorter::new(dir.path());
    rows.iter().for_each(|row| sorter.push(b"", row.as_bytes()).unwrap());
    let file = dir.path().join(name);
    let count = write(Format::of(name).unwrap(), &file, "rows", columns, &mut sorter.finish().unwrap())?;
    assert_eq!(count, rows.len() as u64);
    Ok(file)
}

fn text(name: &str, columns: Option<&[String]>, rows: &[&str]) -> String {
    fs::read_to_string(written(&tempdir().unwrap(), name, columns, rows).unwrap()).unwrap()
}

#[test]
fn json_keeps_rows_as_they_are() {
    assert_eq!(text("r.jsonl", None, &ROWS), format!("{}\n{}\n", ROWS[0], ROWS[1]));
    assert_eq!(text("r.JSON", None, &ROWS), format!("[\n{},\n{}\n]\n", ROWS[0], ROWS[1]));
    assert_eq!((text("r.jsonl", None, &[]), text("r.json", None, &[])), (String::new(), "[]\n".into()));
    assert_eq!(
        text("r.jsonl", Some(&["no\"ne".into(), "huge".into()]), &ROWS[..1]),
        "{\"no\\\"ne\":null,\"huge\":-123456789012345678901234567890}\n"
    );
}

#[test]
fn csv_opens_in_excel_and_runs_nothing() {
    assert_eq!(
        text("r.csv", None, &ROWS),
        "\u{feff}名,id,huge,x,mix,ok,'@tags\r\n\
         '=1+1,1669700100971536389,-123456789012345678901234567890,-1,007,true,\r\n\
         \"孙,\"\"悟空\"\"\n\",2,3,2.5,7,,\"[\"\"a\"\",{\"\"b\"\":1}]\"\r\n"
    );
    let signs = r#"{"a":"-2+3","b":" =A1","c":"+86","d":"\t1","e":"＝1","f":"-1.5","g":"-","h":"a=b"}"#;
    assert!(text("r.csv", None, &[signs]).ends_with("\n'-2+3,' =A1,'+86,'\t1,'＝1,-1.5,-,a=b\r\n"));
    assert_eq!(text("r.csv", Some(&["b".into(), "a".into()]), &[]), "\u{feff}b,a\r\n");
}

#[test]
fn csv_runs_nothing_where_it_is_split_at_semicolons() {
    let row = r#"{"a":"x;=f(1)","b":"x;=a|b;y","c":"x;\"@f()","d":"1;-2; +86 10; -moz-x"}"#;
    let file = text("r.csv", None, &[row]);
    assert!(file.ends_with("\nx;'=f(1),x;'=a|b;y,\"x;'\"\"@f()\",1;-2; +86 10; -moz-x\r\n"), "{file}");
    let mut sheet = ::csv::ReaderBuilder::new().delimiter(b';').flexible(true).from_reader(file.as_bytes());
    assert!(sheet.records().all(|cells| cells.unwrap().iter().all(|cell| !cell.starts_with(['=', '@']))));
}

fn select(rows: &[&str]) -> (Vec<String>, Vec<Vec<Value>>) {
    let dir = tempdir().unwrap();
    let database = rusqlite::Connection::open(written(&dir, "r.sqlite", None, rows).unwrap()).unwrap();
    let mut query = database.prepare("SELECT * FROM rows").unwrap();
    let names: Vec<String> = query.column_names().map(String::from).collect();
    let values = query.query_map([], |row| (0..names.len()).map(|n| row.get(n)).collect()).unwrap();
    let values = values.map(Result::unwrap).collect();
    (names, values)
}

#[test]
fn sqlite_keeps_each_values_type() {
    use Value::{Integer, Null, Real, Text};
    let (_, rows) = select(&ROWS);
    let huge = Text("-123456789012345678901234567890".into());
    assert_eq!(rows[0][1..], [Integer(1669700100971536389), huge, Real(-1.0), Text("007".into()), Integer(1), Null]);
    assert_eq!(rows[1][2..6], [Integer(3), Real(2.5), Integer(7), Null]);
}

#[test]
fn any_field_name_makes_a_column() {
    let (names, rows) = select(&[r#"{"a":1,"A":2,"A_2":3,"":4,"x\"); --":5,"\u0000":6}"#]);
    assert_eq!(names, ["a", "A_3", "A_2", "column", "x\"); --", "_"]);
    assert_eq!(rows, [(1..=6).map(Value::Integer).collect::<Vec<_>>()]);
    assert_eq!(select(&[]), (vec!["column".into()], vec![]));
}

#[cfg(feature = "xlsx")]
#[test]
fn xlsx_keeps_types_and_long_integers() {
    use calamine::Data::{Bool, Empty, Float, String};
    use calamine::Reader;
    let dir = tempdir().unwrap();
    let mut book: calamine::Xlsx<_> = calamine::open_workbook(written(&dir, "r.xlsx", None, &ROWS).unwrap()).unwrap();
    assert!(book.worksheet_formula("rows").unwrap().is_empty());
    let sheet = book.worksheet_range("rows").unwrap();
    assert_eq!(sheet[1][..2], [String("=1+1".into()), String("1669700100971536389".into())]);
    assert_eq!(sheet[1][3..], [Float(-1.0), String("007".into()), Bool(true), Empty]);
    assert_eq!(sheet[2][..2], [String("孙,\"悟空\"\n".into()), Float(2.0)]);

    let long = format!(r#"{{"body":"{}"}}"#, "长".repeat(32_768));
    let refusal = written(&dir, "long.xlsx", None, &["{}", &long]).unwrap_err().to_string();
    assert!(refusal.contains("\"body\" in row 2") && refusal.contains("32767"), "{refusal}");
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_columns_take_the_narrowest_exact_type() {
    use ::parquet::file::reader::SerializedFileReader;
    use ::parquet::record::Field::{Bool, Decimal, Double, Long, Null, Str};
    let dir = tempdir().unwrap();
    let reader = SerializedFileReader::new(File::open(written(&dir, "r.parquet", None, &ROWS).unwrap()).unwrap());
    let fields = |row: ::parquet::record::Row| row.into_columns().into_iter().map(|(_, field)| field).collect();
    let rows: Vec<Vec<_>> = reader.unwrap().into_iter().map(|row| fields(row.unwrap())).collect();
    assert_eq!(rows[0][..2], [Str("=1+1".into()), Long(1669700100971536389)]);
    assert!(matches!(&rows[0][2], Decimal(n) if n.data() == (-123456789012345678901234567890_i128).to_be_bytes()));
    assert_eq!(rows[0][3..], [Double(-1.0), Str("007".into()), Bool(true), Null]);
    assert_eq!(rows[1][3..], [Double(2.5), Str("7".into()), Null, Str(r#"["a",{"b":1}]"#.into())]);
}

#[test]
fn limits_and_unknown_formats_are_named() {
    let dir = tempdir().unwrap();
    let wide = format!("{{{}}}", (0..2001).map(|n| format!("\"c{n}\":1")).collect::<Vec<_>>().join(","));
    assert!(written(&dir, "r.sqlite", None, &[&wide]).unwrap_err().to_string().contains("at most 2000 columns"));
    assert!(written(&dir, "r.sqlite", Some(&["c7".into()]), &[&wide]).is_ok());
    assert!(Format::of("r.xls").unwrap_err().contains(".xlsx"));
    assert_eq!(Format::of("r.parquet").is_ok(), cfg!(feature = "parquet"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named() {
    for format in ["r.jsonl", "r.csv", "r.parquet"].into_iter().flat_map(Format::of) {
        let mut sorter = Sorter::new(Path::new("."));
        sorter.push(b"", ROWS[0].as_bytes()).unwrap();
        let error = write(format, Path::new("/dev/full"), "rows", None, &mut sorter.finish().unwrap()).unwrap_err();
        assert!(error.to_string().contains("No space left"), "{format:?}: {error}");
    }
}

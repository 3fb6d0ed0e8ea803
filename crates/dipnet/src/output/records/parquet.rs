//! Parquet with a typed, nullable column for each field.

use std::io::{self, Write};
use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::table::{Cell, Kind, Limits, Table};

pub(super) const LIMITS: Limits = Limits { format: "a .parquet file", columns: 16_384, rows: u64::MAX };
/// Bytes of values that are held for one row group.
const GROUP_BYTES: usize = 16 << 20;

pub(super) fn write(out: impl Write + Send, mut table: Table) -> io::Result<u64> {
    let fields = table.database_columns().into_iter().map(|(name, kind)| field(&name, kind).map(Arc::new));
    let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?;

    let mut columns = vec![Pending::default(); table.columns.len()];
    let mut held = 0;
    let count = table.each(|cells| {
        held += columns.iter_mut().zip(cells).map(|(column, cell)| column.push(cell)).sum::<usize>();
        if held >= GROUP_BYTES {
            held = 0;
            write_group(&mut writer, &mut columns)?;
        }
        Ok(())
    })?;
    if held > 0 {
        write_group(&mut writer, &mut columns)?;
    }
    writer.into_inner()?.flush()?;
    Ok(count)
}

fn field(name: &str, kind: Kind) -> Result<Type> {
    let of = |physical| Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    match kind {
        Kind::Bool => of(Physical::BOOLEAN),
        Kind::Int53 | Kind::Int64 => of(Physical::INT64),
        Kind::Decimal => of(Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(16)
            .with_logical_type(Some(LogicalType::decimal(0, 38)))
            .with_precision(38)
            .with_scale(0),
        Kind::Float => of(Physical::DOUBLE),
        Kind::Empty | Kind::Text | Kind::Mixed => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)),
    }
    .build()
}

fn write_group<W: Write + Send>(writer: &mut SerializedFileWriter<W>, columns: &mut [Pending]) -> Result<()> {
    let mut group = writer.next_row_group()?;
    for pending in columns {
        if let Some(mut column) = group.next_column()? {
            take(pending).write(column.untyped())?;
            column.close()?;
        }
    }
    group.close().map(drop)
}

/// One column of the row group being gathered, as text whatever its type.
#[derive(Clone, Default)]
struct Pending {
    text: String,
    /// Where each value that is not null ends in `text`.
    ends: Vec<usize>,
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
}

impl Pending {
    /// Returns about how much memory the cell takes until it is written.
    fn push(&mut self, cell: &Cell) -> usize {
        let present = !matches!(cell, Cell::Null);
        self.levels.push(i16::from(present));
        if present {
            self.text.push_str(cell.as_str());
            self.ends.push(self.text.len());
        }
        cell.as_str().len() + size_of::<ByteArray>()
    }

    fn write(self, column: &mut ColumnWriter) -> Result<()> {
        let levels = Some(self.levels.as_slice());
        match column {
            ColumnWriter::BoolColumnWriter(column) => column.write_batch(&self.parsed::<bool>()?, levels, None),
            ColumnWriter::Int64ColumnWriter(column) => column.write_batch(&self.parsed::<i64>()?, levels, None),
            ColumnWriter::DoubleColumnWriter(column) => column.write_batch(&self.parsed::<f64>()?, levels, None),
            ColumnWriter::FixedLenByteArrayColumnWriter(column) => {
                let decimal = |number: i128| FixedLenByteArray::from(number.to_be_bytes().to_vec());
                column.write_batch(&self.parsed()?.into_iter().map(decimal).collect::<Vec<_>>(), levels, None)
            }
            ColumnWriter::ByteArrayColumnWriter(column) => {
                let text = Bytes::from(self.text);
                let values: Vec<ByteArray> = spans(&self.ends).map(|span| text.slice(span).into()).collect();
                column.write_batch(&values, levels, None)
            }
            _ => Err(ParquetError::General("a column has a type that is not in its schema".into())),
        }
        .map(drop)
    }

    fn parsed<T: std::str::FromStr<Err: ToString>>(&self) -> Result<Vec<T>> {
        let values: Result<_, T::Err> = spans(&self.ends).map(|span| self.text[span].parse()).collect();
        values.map_err(|error| ParquetError::General(error.to_string()))
    }
}

fn spans(ends: &[usize]) -> impl Iterator<Item = std::ops::Range<usize>> {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
}

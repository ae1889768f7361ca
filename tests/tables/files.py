"""Writes rows in each format, and reads them back as other programs do."""

import csv
import json

import openpyxl
import pyarrow
from pyarrow import parquet

ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")


def write(path, rows):
    names = list(rows[0])
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for values in (names, *(row.values() for row in rows)):
            book.active.append(list(values))
        for cell in (it for row in book.active for it in row if it.data_type == "f"):
            cell.data_type = "s"
        book.save(path)
    elif path.suffix == ".parquet":
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, names, delimiter="\t" if path.suffix == ".tsv" else ",")
            writer.writeheader()
            writer.writerows(rows)
    return path


def read(path):
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(names, row, strict=True)) for row in rows]
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def texts(path, name):
    """A column as text, so that the formats compare."""
    return ["" if row[name] is None else str(row[name]) for row in read(path)]

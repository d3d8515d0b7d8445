"""Writes Iceberg tables through PyIceberg, and prints the rows of each as JSON: metastore, S3 endpoint."""

import json
import sys
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DATA_FILE_TYPE, DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.table import Table
from pyiceberg.table.update import snapshot
from pyiceberg.typedef import Record
from pyiceberg.types import IntegerType

type Row = dict[str, int | str | None]

COLUMNS = pa.schema([("id", pa.int64()), ("region", pa.string()), ("note", pa.string())])


def rows(first: int, end: int, note: str) -> pa.Table:
    return pa.Table.from_pylist([{"id": n, "region": ["eu", "us", None][n % 3], "note": note if n % 5 else None} for n in range(first, end)], COLUMNS)


def evolve(catalog: Catalog) -> Table:
    """Appends, adds a file that has no field ids, changes the columns and the partitions, and overwrites a partition."""
    table = catalog.create_table("tests.python", COLUMNS, properties={"write.parquet.row-group-limit": "100"})
    table.append(rows(0, 1000, "first"))
    added = f"{table.location()}/added.parquet"
    with table.io.new_output(added).create() as file:
        pq.write_table(rows(1000, 1100, "added"), file)
    table.add_files([added])
    with table.update_spec() as spec:
        spec.add_identity("region")
    table.append(rows(2000, 2100, "second"))
    table.overwrite(rows(3000, 3001, "replaced"), "region = 'eu'")
    with table.update_schema() as schema:
        schema.rename_column("note", "remark")
    return table


class DeleteManifest(ManifestWriterV2):
    """PyIceberg has no call that writes a manifest of deletes."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


def mend_equality_ids() -> None:
    """PyIceberg writes them as longs, which the format does not allow and Trino does not read."""
    ids = next(field for field in DATA_FILE_TYPE[2].fields if field.name == "equality_ids").field_type
    object.__setattr__(ids, "element_type", IntegerType())
    object.__setattr__(ids.element_field, "field_type", IntegerType())


def delete_equal(table: Table, keys: pa.Table, *partition: str) -> None:
    schema, path = table.schema().select(*keys.column_names), f"{table.location()}/data/{uuid.uuid4()}.parquet"
    with table.io.new_output(path).create() as file:
        pq.write_table(keys.cast(schema_to_pyarrow(schema)), file)
    deletes = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES, file_path=path, file_format=FileFormat.PARQUET, partition=Record(*partition),
        record_count=len(keys), file_size_in_bytes=len(table.io.new_input(path)), equality_ids=[field.field_id for field in schema.fields],
    )
    deletes.spec_id = table.spec().spec_id
    usual = snapshot.write_manifest
    snapshot.write_manifest = lambda format_version, **more: DeleteManifest(**more)
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    snapshot.write_manifest = usual


def upsert(catalog: Catalog, name: str, by_two: bool) -> list[Row]:
    """Writes as a stream of changes does: deletes by key, for all partitions and for one, between appends. Returns what must be left."""
    table = catalog.create_table(name, COLUMNS)
    left: list[Row] = []

    def append(added: pa.Table) -> None:
        table.append(added)
        left.extend(added.to_pylist())

    def delete(keys: pa.Table, *partition: str) -> None:
        delete_equal(table, keys, *partition)
        gone = keys.to_pylist()
        left[:] = [row for row in left if {key: row[key] for key in keys.column_names} not in gone or (partition and (row["note"] != "split" or row["region"] != partition[0]))]

    append(rows(0, 300, "old"))
    delete(pa.table({"id": range(0, 400, 7)}))
    append(rows(0, 30, "again"))
    if by_two:
        delete(pa.table({"region": ["us", None], "note": [None, "again"]}))
    with table.update_spec() as spec:
        spec.add_identity("region")
    append(rows(101, 105, "split"))
    delete(pa.table({"id": range(100, 150)}), "eu")
    append(rows(100, 110, "last"))
    return left


def main(metastore: str, endpoint: str) -> None:
    mend_equality_ids()
    catalog = load_catalog("hive", uri=metastore, **{"s3.endpoint": endpoint, "s3.region": "us-east-1"})
    tables = {"python": evolve(catalog).scan().to_arrow().to_pylist(), "keyed": upsert(catalog, "tests.keyed", False), "mixed": upsert(catalog, "tests.mixed", True)}
    print(json.dumps({name: [["NULL" if value is None else str(value) for value in row.values()] for row in read] for name, read in tables.items()}))


main(*sys.argv[1:])

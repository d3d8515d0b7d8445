"""Prints, through PyIceberg, the rows of a table that pass a filter: URI, credential, S3 endpoint, table, filter."""

import json
import sys

from pyiceberg.catalog import load_catalog


def main(uri: str, credential: str, endpoint: str, name: str, condition: str) -> None:
    catalog = load_catalog("freshet", uri=uri, credential=credential, **{"s3.endpoint": endpoint, "s3.region": "us-east-1"})
    assert tuple(name.split(".")) in catalog.list_tables(name.split(".")[0])
    for row in sorted(catalog.load_table(name).scan(row_filter=condition).to_arrow().to_pylist(), key=lambda row: row["id"]):
        print(json.dumps(row, default=lambda value: value.hex() if isinstance(value, bytes) else str(value), ensure_ascii=False))


main(*sys.argv[1:])

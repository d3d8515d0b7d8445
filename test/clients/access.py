"""Uses a bucket through boto3 and pyarrow, with their defaults, and reads the Parquet file through a mounted directory: bucket, directory."""

import hashlib
import io
import os
import random
import sys
import urllib.error
import urllib.request

import boto3
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs


def status(url: str, method: str = "GET") -> int:
    try:
        return urllib.request.urlopen(urllib.request.Request(url, method=method)).status
    except urllib.error.HTTPError as refusal:
        return refusal.code


def with_boto3(bucket: str) -> None:
    client = boto3.client("s3")
    large, key = random.Random(1).randbytes(17 << 20), "boto/a b+c%é&=?"
    put = client.put_object(Bucket=bucket, Key=key, Body=b"small", ContentType="text/plain", Metadata={"k": "v"}, Tagging="t=1")
    assert put["ETag"] == f'"{hashlib.md5(b"small").hexdigest()}"'
    got = client.get_object(Bucket=bucket, Key=key)
    assert (got["Body"].read(), got["ContentType"], got["Metadata"], got["ETag"]) == (b"small", "text/plain", {"k": "v"}, put["ETag"])
    assert client.get_object_tagging(Bucket=bucket, Key=key)["TagSet"] == [{"Key": "t", "Value": "1"}]

    client.upload_fileobj(io.BytesIO(large), bucket, "boto/large")
    client.copy({"Bucket": bucket, "Key": "boto/large"}, bucket, "boto/copy")
    back = io.BytesIO()
    client.download_fileobj(bucket, "boto/copy", back)
    assert back.getvalue() == large
    assert client.get_object(Bucket=bucket, Key="boto/large", PartNumber=3)["Body"].read() == large[16 << 20 :]

    url = client.generate_presigned_url("get_object", Params={"Bucket": bucket, "Key": key})
    assert urllib.request.urlopen(url).read() == b"small"
    expired = client.generate_presigned_url("get_object", Params={"Bucket": bucket, "Key": key}, ExpiresIn=-5)
    assert [status(expired), status(url, "DELETE"), status(url + "&tagging"), status(url.replace("boto/", "other/"))] == [403] * 4
    url = client.generate_presigned_url("put_object", Params={"Bucket": bucket, "Key": "boto/signed", "ContentType": "a/b"})
    urllib.request.urlopen(urllib.request.Request(url, b"signed", {"Content-Type": "a/b"}, method="PUT"))
    assert client.get_object(Bucket=bucket, Key="boto/signed")["Body"].read() == b"signed"

    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix="boto/", PaginationConfig={"PageSize": 1})
    listed = {item["Key"]: item["ETag"] for page in pages for item in page["Contents"]}
    assert list(listed) == [key, "boto/copy", "boto/large", "boto/signed"] and listed[key] == put["ETag"], listed
    client.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in listed]})
    assert client.list_objects_v2(Bucket=bucket, Prefix="boto", Delimiter="/")["KeyCount"] == 0


def with_pyarrow(bucket: str, mounted: str) -> None:
    store = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"])
    table = pa.table({"id": range(200_000), "text": [str(n * n) for n in range(200_000)], "part": [n // 70_000 for n in range(200_000)]})
    ds.write_dataset(table, bucket + "/arrow", filesystem=store, format="parquet", partitioning=["part"], partitioning_flavor="hive")
    for read in (pq.read_table(bucket + "/arrow", filesystem=store), pq.read_table(mounted + "/arrow"), pq.read_table(mounted + "/arrow", memory_map=True)):
        assert read.select(["id", "text"]).sort_by("id").equals(table.select(["id", "text"]))
    pq.write_table(table, mounted + "/arrow/written.parquet")
    assert pq.read_table(bucket + "/arrow/written.parquet", filesystem=store).equals(table)
    store.delete_dir(bucket + "/arrow")
    assert store.get_file_info(bucket + "/arrow").type == fs.FileType.NotFound


with_boto3(sys.argv[1])
with_pyarrow(*sys.argv[1:])

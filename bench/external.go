package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/freshetdb/freshet/test/rig"
)

// external has Trino write the tables as Iceberg, in a metastore, and times TPC-H on those in Freshet and in Trino.
// The server reaches MinIO itself at direct, and each reader at slow.
func (c *coldBench) external(direct, slow string, warm func() error) error {
	dir, err := os.MkdirTemp(c.dir, "metastore")
	if err != nil {
		return err
	}
	metastore, err := rig.StartMetastore(c.tools, dir)
	if err != nil {
		return err
	}
	defer metastore.Stop()
	catalog := "connector.name=iceberg hive.metastore.uri=" + metastore.URL
	files := rig.TrinoLake(c.server.URL, direct)
	files["catalog/written"] = catalog + rig.MinIO(direct).Trino()
	err = c.withTrino(files, func(trino *rig.Service) error {
		_, err := trino.AskTrino("bench", "CREATE SCHEMA written.bench WITH (location = 's3://bucket/written')")
		for i := 0; i < len(rig.Tables) && err == nil; i++ {
			name, partitioning := rig.Tables[i].Name, ""
			if day := coldTables[name]; day != "" {
				partitioning = "'year(" + day + ")'"
			}
			_, err = trino.AskTrino("bench", fmt.Sprintf("CREATE TABLE written.bench.%s WITH (format = 'PARQUET', partitioning = ARRAY[%s]) AS SELECT * FROM %[1]s", name, partitioning))
		}
		return err
	})
	if err != nil {
		return err
	}
	err = rig.Exec(c.db, fmt.Sprintf(`CREATE EXTERNAL CATALOG written PROPERTIES ("type" = "iceberg", "iceberg.catalog.type" = "hive", "hive.metastore.uris" = %q,
		"aws.s3.endpoint" = %q, "aws.s3.access_key" = %q, "aws.s3.secret_key" = %q)`, metastore.URL, slow, rig.MinIOKey, rig.MinIOSecret))
	if c.database = "written.bench"; err != nil {
		return err
	}
	fmt.Printf("external Iceberg tables, with %v added to each request\n", storeDelay)
	return cmp.Or(c.timeEmpty(direct), warm(), c.timeTrino(map[string]string{"catalog/lake": catalog + rig.MinIO(slow).Trino()}))
}

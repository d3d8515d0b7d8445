package rig

import (
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed Metastore.java
var metastoreSource []byte

// SiteFile returns one of Hadoop's files of settings, which are given as name=value with spaces between them.
func SiteFile(settings string) string {
	var file strings.Builder
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Fprintf(&file, "<property><name>%s</name><value>%s</value></property>", name, value)
	}
	return "<configuration>" + file.String() + "</configuration>"
}

// StartMetastore starts a Hive Metastore that keeps its database in memory.
func StartMetastore(tools, dir string) (*Service, error) {
	address, err := FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	site := SiteFile(`javax.jdo.option.ConnectionURL=jdbc:derby:memory:tables;create=true datanucleus.schema.autoCreateAll=true datanucleus.connectionPoolingType=DBCP
		hive.metastore.schema.verification=false hive.async.log.enabled=false hive.stats.autogather=false hive.metastore.disallow.incompatible.col.type.changes=false
		 fs.s3.impl=Metastore$NoFolders hive.metastore.warehouse.dir=file://` + dir)
	if err = errors.Join(err, os.WriteFile(dir+"/hive-site.xml", []byte(site), 0o600), os.WriteFile(dir+"/Metastore.java", metastoreSource, 0o600)); err != nil {
		return nil, err
	}
	classes := dir + ":" + filepath.Join(tools, "spark/lib/python3.13/site-packages/pyspark/jars/*")
	if output, err := exec.Command("javac", "-proc:none", "-cp", classes, dir+"/Metastore.java").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	s, err := StartService(dir, "the metastore is ready", exec.Command("java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-cp", classes, "Metastore", port))
	if err == nil {
		s.URL = "thrift://" + address
	}
	return s, err
}

//go:build clients

package clients

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

// quickJava suits a virtual machine that runs for a minute.
const quickJava = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

// place is a directory in which the programs of one of the tools run.
type place struct {
	*testing.T
	dir, tool string
}

func newPlace(t *testing.T, tool string) place {
	path, err := filepath.Abs(tools + tool)
	check(t, err)
	return place{t, t.TempDir(), path}
}

func (p place) write(name, content string) {
	check(p.T, os.MkdirAll(filepath.Dir(filepath.Join(p.dir, name)), 0o700))
	check(p.T, os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o600))
}

func (p place) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(p.Context(), filepath.Join(p.tool, program), args...)
	command.Dir = p.dir
	return command
}

func (p place) run(program string, args ...string) {
	if output, err := p.command(program, args...).CombinedOutput(); err != nil {
		p.Fatalf("%s: %v: %s", program, err, output)
	}
}

// serve starts a server for the rest of the test, and waits until it has logged a text.
func (p place) serve(ready, program string, args ...string) {
	service, err := rig.StartService(p.dir, ready, p.command(program, args...))
	check(p.T, err)
	p.Cleanup(service.Stop)
}

func freeAddress(t *testing.T) string {
	address, err := rig.FreeAddress()
	check(t, err)
	return address
}

// startMinIO returns the URL of a bucket, and the properties that open it.
func startMinIO(t *testing.T) (string, map[string]string) {
	p := newPlace(t, "")
	minio, err := rig.StartMinIO(p.tool, p.dir)
	check(t, err)
	t.Cleanup(minio.Stop)
	return "s3://bucket", map[string]string{"aws.s3.endpoint": minio.URL, "aws.s3.access_key": rig.MinIOKey, "aws.s3.secret_key": rig.MinIOSecret}
}

const principal = "hdfs/localhost@TEST"

// startKDC writes the principal's keys to the file "keytab".
func startKDC(p place) {
	address := freeAddress(p.T)
	p.write("krb5.conf", fmt.Sprintf(`[libdefaults]
default_realm = TEST
dns_lookup_kdc = false
udp_preference_limit = 1
[realms]
TEST = {
kdc = %[1]s
kdc_listen = %[1]s
kdc_tcp_listen = %[1]s
database_name = %[2]s/principals
key_stash_file = %[2]s/stash
}
[logging]
kdc = STDERR
`, address, p.dir))
	p.Setenv("KRB5_CONFIG", p.dir+"/krb5.conf")
	p.Setenv("KRB5_KDC_PROFILE", p.dir+"/krb5.conf")
	p.run("sbin/kdb5_util", "create", "-s", "-P", "master")
	for _, name := range []string{principal, "HTTP/localhost"} {
		p.run("sbin/kadmin.local", "addprinc", "-randkey", name)
		p.run("sbin/kadmin.local", "ktadd", "-k", "keytab", name)
	}
	p.serve("commencing operation", "sbin/krb5kdc", "-n")
}

// startHDFS describes a name service in HADOOP_CONF_DIR, whose first name node is down and whose second is at an address.
func startHDFS(t *testing.T, address string, secure bool) (string, map[string]string) {
	p, properties := newPlace(t, "hadoop"), map[string]string{}
	shared := "dfs.replication=1 "
	if secure {
		startKDC(p)
		keytab, err := os.ReadFile(p.dir + "/keytab")
		check(t, err)
		properties["kerberos_principal"], properties["kerberos_keytab_content"] = principal, base64.StdEncoding.EncodeToString(keytab)
		shared += fmt.Sprintf(`hadoop.security.authentication=kerberos dfs.block.access.token.enable=true ignore.secure.ports.for.testing=true
			dfs.namenode.kerberos.principal=%[1]s dfs.datanode.kerberos.principal=%[1]s dfs.namenode.keytab.file=keytab dfs.datanode.keytab.file=keytab
			dfs.web.authentication.kerberos.principal=HTTP/localhost@TEST dfs.web.authentication.kerberos.keytab=keytab `, principal)
	}
	site := rig.SiteFile(shared + fmt.Sprintf(`fs.defaultFS=hdfs://%s hadoop.tmp.dir=%s/data dfs.webhdfs.enabled=false dfs.heartbeat.interval=1 dfs.permissions.enabled=false
		dfs.namenode.datanode.registration.ip-hostname-check=false dfs.datanode.hostname=127.0.0.1 dfs.namenode.http-address=127.0.0.1:0
		dfs.datanode.address=127.0.0.1:0 dfs.datanode.http.address=127.0.0.1:0 dfs.datanode.ipc.address=127.0.0.1:0`, address, p.dir))
	p.write("conf/core-site.xml", site)
	p.write("conf/hdfs-site.xml", site)
	p.write("conf/log4j.properties", "log4j.rootLogger=INFO,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\nlog4j.appender.out.layout=org.apache.log4j.SimpleLayout")
	for _, application := range []string{"hdfs", "datanode", "static"} {
		p.write("conf/webapps/"+application+"/empty", "")
	}
	jars, _ := filepath.Glob(p.tool + "/lib/python3*/site-packages/pyspark/jars")
	java := func(class string, args ...string) []string {
		return append([]string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-Djava.security.krb5.conf=krb5.conf", "-cp", "conf:" + jars[0] + "/*", "org.apache.hadoop.hdfs.server." + class}, args...)
	}
	p.run("bin/java", java("namenode.NameNode", "-format", "-nonInteractive")...)
	p.serve("NameNode RPC up", "bin/java", java("namenode.NameNode")...)
	p.serve("Successfully sent block report", "bin/java", java("datanode.DataNode")...)
	p.write("client/hdfs-site.xml", rig.SiteFile(shared+fmt.Sprintf(
		"dfs.nameservices=pair dfs.ha.namenodes.pair=a,b dfs.namenode.rpc-address.pair.a=127.0.0.1:0 dfs.namenode.rpc-address.pair.b=%s", address)))
	t.Setenv("HADOOP_CONF_DIR", p.dir+"/client")
	return "hdfs://pair", properties
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

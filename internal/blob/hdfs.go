package blob

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
	krb "github.com/jcmturner/gokrb5/v8/client"
	krbconfig "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/freshetdb/freshet/internal/fault"
)

// cluster is a store in HDFS.
type cluster struct {
	hierarchy
	client   *hdfs.Client
	kerberos *krb.Client
	patience time.Duration
}

// openHDFS takes a name node's address, or a name service that the properties or HADOOP_CONF_DIR describe; without a host, the default one.
func openHDFS(ctx context.Context, host string, properties map[string]string, user string, patience time.Duration) (Store, error) {
	conf := hadoopconf.HadoopConf{}
	given, err := hadoopconf.LoadFromEnvironment()
	if maps.Copy(conf, given); err != nil {
		return nil, fault.New(fault.Remote, "the server's HADOOP_CONF_DIR cannot be read: %v", err)
	}
	others := map[string]string{}
	for name, value := range properties {
		if strings.HasPrefix(name, "dfs.") || name == "hadoop.security.authentication" {
			conf[name] = value
		} else {
			others[name] = value
		}
	}
	if err := unknownProperty(others, "username", "hadoop.username", "password", "kerberos_principal", "kerberos_keytab_content"); err != nil {
		return nil, err
	}
	options := hdfs.ClientOptionsFromConf(conf)
	if host != "" {
		if options.Addresses = conf.NamenodesForNameservice(host); options.Addresses == nil {
			options.Addresses = []string{host + map[bool]string{false: ":8020"}[strings.Contains(host, ":")]}
		}
	}
	// Every connection ends with the context, which the client does not take.
	options.NamenodeDialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		connection, err := dialer(patience)(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{connection, context.AfterFunc(ctx, func() { _ = connection.Close() })}, nil
	}
	options.DatanodeDialFunc, options.User = options.NamenodeDialFunc, cmp.Or(others["username"], others["hadoop.username"], user)
	if options.KerberosClient != nil {
		if options.KerberosClient, err = logInToKerberos(others); err != nil {
			return nil, err
		}
		options.User = ""
	}
	c := &cluster{kerberos: options.KerberosClient, patience: patience}
	c.files = c
	if c.client, err = hdfs.NewClient(options); err != nil {
		c.Close()
		return nil, failure("reach", "hdfs://"+host, err)
	}
	return c, nil
}

// watchedConn is a connection that a context knows of until it is closed.
type watchedConn struct {
	net.Conn
	unwatch func() bool
}

func (c watchedConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}

func logInToKerberos(properties map[string]string) (*krb.Client, error) {
	name, realm, _ := strings.Cut(properties["kerberos_principal"], "@")
	content, err := base64.StdEncoding.DecodeString(properties["kerberos_keytab_content"])
	keys := keytab.New()
	if name == "" || err != nil || len(content) > 0 && keys.Unmarshal(content) != nil {
		return nil, fault.New(fault.Invalid, "Kerberos needs a kerberos_principal, and its password or its kerberos_keytab_content in base 64")
	}
	config, err := krbconfig.Load(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"))
	if err != nil {
		return nil, fault.New(fault.Remote, "the server's krb5.conf cannot be read: %v", err)
	}
	realm = cmp.Or(realm, config.LibDefaults.DefaultRealm)
	client := krb.NewWithKeytab(name, realm, keys, config, krb.DisablePAFXFAST(true))
	if len(content) == 0 {
		client = krb.NewWithPassword(name, realm, properties["password"], config, krb.DisablePAFXFAST(true))
	}
	return client, failure("log in to Kerberos as", name, client.Login())
}

func (c *cluster) Stat(_ context.Context, key string) (Object, error) {
	info, err := c.client.Stat("/" + key)
	if err != nil {
		return Object{}, err
	}
	return objectOf(key, info), nil
}

func (c *cluster) entries(_ context.Context, folder string) (objects []Object, err error) {
	dir, err := c.client.Open("/" + folder)
	if err != nil || !dir.Stat().IsDir() {
		return nil, err
	}
	infos, err := dir.Readdir(0)
	for _, info := range infos {
		objects = append(objects, objectOf(path.Join(folder, info.Name()), info))
	}
	return objects, err
}

// checkReadable refuses the files whose blocks the client would take for plain ones.
func checkReadable(key string, status *hdfs.FileStatus) error {
	if policy := status.GetEcPolicy(); policy != nil {
		return fault.New(fault.Unsupported, "%s is erasure-coded (%s), which is not supported; copy it to a replicated folder", key, policy.GetName())
	}
	return nil
}

func (c *cluster) Read(_ context.Context, object Object, offset, length int64) (io.ReadCloser, string, error) {
	file, err := c.client.Open("/" + object.Key)
	if err == nil {
		err = checkReadable(object.Key, file.Stat().Sys().(*hdfs.FileStatus))
	}
	if err != nil {
		return nil, "", readFailure(object.Key, err)
	}
	opened := true
	return section(file, object, offset, length, func() (fs.FileInfo, error) {
		if opened {
			opened = false
			return file.Stat(), nil
		}
		return c.client.Stat("/" + object.Key)
	})
}

func (c *cluster) create(ctx context.Context, key string, replaced Object, content io.Reader) error {
	defaults, err := c.client.ServerDefaults()
	if err != nil {
		return err
	}
	file, err := c.client.CreateFile("/"+key, defaults.Replication, defaults.BlockSize, cmp.Or(replaced.mode.Perm(), 0o644))
	if err != nil {
		return err
	}
	if _, err = io.CopyBuffer(file, content, make([]byte, copyBytes)); err == nil {
		// The name node completes a file only once it has heard of its last block.
		err = file.Close()
		for start := time.Now(); hdfs.IsErrReplicating(err) && ctx.Err() == nil && time.Since(start) < c.patience; err = file.Close() {
			time.Sleep(min(time.Since(start)+time.Millisecond, 100*time.Millisecond))
		}
	}
	if err != nil {
		_ = file.Abandon() // the first failure says more
	}
	return err
}

func (c *cluster) makeFolder(key string) error { return c.client.Mkdir("/"+key, 0o755) }

func (c *cluster) rename(from, to string) error { return c.client.Rename("/"+from, "/"+to) }

func (c *cluster) remove(key string) error { return c.client.Remove("/" + key) }

// A file with a note has the sticky bit, which means nothing else on one, so that a listing need not ask about the others.
func (c *cluster) note(object Object) ([]byte, error) {
	if !object.Folder && object.mode&fs.ModeSticky == 0 {
		return nil, nil
	}
	all, err := c.client.ListXAttrs("/" + object.Key)
	if _, noted := all[noteName]; noted {
		all, err = c.client.GetXAttrs("/"+object.Key, noteName)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return []byte(all[noteName]), err
}

func (c *cluster) setNote(object Object, content []byte) error {
	err := c.client.SetXAttr("/"+object.Key, noteName, string(content))
	if err == nil && !object.Folder && object.mode&fs.ModeSticky == 0 {
		err = c.client.Chmod("/"+object.Key, object.mode|fs.ModeSticky)
	}
	return err
}

func (c *cluster) Close() {
	if c.client != nil {
		_ = c.client.Close()
	}
	if c.kerberos != nil {
		c.kerberos.Destroy()
	}
}

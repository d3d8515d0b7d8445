// Package blob reads and writes objects in the stores that data files live in: directories, S3 and HDFS.
package blob

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/freshetdb/freshet/internal/fault"
)

// Object is a file in a store.
type Object struct {
	// Key is the object's path from the store's root, with slashes.
	Key      string
	Size     int64
	Modified time.Time
	// Version tells the object's contents apart. It is empty for one that is known never to change.
	Version string
	Folder  bool
	// Attributes come from a Tree alone.
	Attributes Attributes
	mode       fs.FileMode
	// refusal is set in a listing for what is out of reach, so that no reader of it takes the rest for all.
	refusal error
}

// Store is a tree of objects.
type Store interface {
	Tree
	// Stat finds an object. It and List fail with fs.ErrNotExist for what is not there, though S3 lists any folder.
	Stat(ctx context.Context, key string) (Object, error)
	// List gives what is in a folder.
	List(ctx context.Context, folder string) ([]Object, error)
	// Read reads some bytes of an object, and tells which version that is. It, or the end of
	// the content, fails with fault.Stale if the object has gone or has another Version.
	Read(ctx context.Context, object Object, offset, length int64) (content io.ReadCloser, version string, err error)
	// Put writes an object, which appears whole or not at all.
	Put(ctx context.Context, key string, content *io.SectionReader) error
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, key string) error
	Close()
}

// Find is Stat for an object that is expected to be there.
func Find(ctx context.Context, store Store, key string) (Object, error) {
	object, err := store.Stat(ctx, key)
	return object, readFailure(key, err)
}

// Open reads all of an object.
func Open(ctx context.Context, store Store, object Object) (io.ReadCloser, error) {
	content, _, err := store.Read(ctx, object, 0, object.Size)
	return content, err
}

// OpenRemote returns the store of a URL, and its key there. The store has no credentials but those in the properties.
// user is the name by which an HDFS without Kerberos is called, unless they give another.
func OpenRemote(ctx context.Context, url string, properties map[string]string, user string) (store Store, key string, err error) {
	scheme, rest, _ := strings.Cut(url, "://")
	host, key, _ := strings.Cut(rest, "/")
	if strings.Contains(host, "@") {
		return nil, "", fault.New(fault.Invalid, "credentials go in properties, not in the path")
	}
	patience, err := Patience(properties)
	if err != nil {
		return nil, "", err
	}
	switch strings.ToLower(scheme) {
	case "s3", "s3a", "s3n":
		store, err = openS3(host, properties, patience)
	case "hdfs":
		store, err = openHDFS(ctx, host, properties, user, patience)
	default:
		err = fault.New(fault.Unsupported, "the scheme %.20s:// is not supported; use s3, hdfs or file", scheme)
	}
	return store, strings.TrimSuffix(key, "/"), err
}

// OpenOwn returns the store of a directory or a URL, and its key there. It has the credentials of the server's environment.
func OpenOwn(ctx context.Context, url string) (Store, string, error) {
	if dir, local := strings.CutPrefix(url, "file://"); local {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, "", failure("make", dir, err)
		}
		store, err := OpenDirectory(dir)
		return store, "", failure("reach", dir, err)
	}
	if !strings.HasPrefix(url, "hdfs://") {
		store, key, err := OpenRemote(ctx, url, nil, "")
		if err == nil {
			err = store.(*bucket).useEnvironment(ctx)
		}
		return store, key, err
	}
	properties, name := ownHadoop()
	return OpenRemote(ctx, url, properties, name)
}

func ownHadoop() (properties map[string]string, name string) {
	name = os.Getenv("HADOOP_USER_NAME")
	if own, err := user.Current(); name == "" && err == nil {
		name = own.Username
	}
	keytab, _ := os.ReadFile(strings.TrimPrefix(os.Getenv("KRB5_CLIENT_KTNAME"), "FILE:")) // Kerberos says if it is needed
	return map[string]string{"kerberos_principal": name, "kerberos_keytab_content": base64.StdEncoding.EncodeToString(keytab)}, name
}

// Lend returns the properties with which another process reaches what OpenOwn has opened. Credentials among them may expire.
func Lend(ctx context.Context, store Store) (map[string]string, error) {
	switch store := store.(type) {
	case *Directory:
		return nil, nil
	case *bucket:
		options := store.client.Options()
		keys, err := options.Credentials.Retrieve(ctx)
		return map[string]string{
			"aws.s3.access_key": keys.AccessKeyID, "aws.s3.secret_key": keys.SecretAccessKey, "aws.s3.session_token": keys.SessionToken, "aws.s3.region": options.Region,
		}, failure("find", "the server's credentials", err)
	}
	properties, name := ownHadoop()
	properties["username"] = name
	return properties, nil
}

// AddressOf returns that of a URL. It has what the store takes from the environment, which another node may lack.
func AddressOf(url string, properties map[string]string, owner string) Address {
	if endpoint := os.Getenv("AWS_ENDPOINT_URL"); endpoint != "" && strings.HasPrefix(url, "s3") && properties["aws.s3.endpoint"] == "" {
		own := map[string]string{}
		maps.Copy(own, properties)
		own["aws.s3.endpoint"], properties = endpoint, own
	}
	return Address{URL: url, Properties: properties, Owner: owner}
}

// section is Read for an open file. now looks at it again, since a file system cannot keep it from changing meanwhile.
func section(file io.ReadSeekCloser, object Object, offset, length int64, now func() (fs.FileInfo, error)) (io.ReadCloser, string, error) {
	check := func() error {
		info, err := now()
		if err != nil {
			return readFailure(object.Key, err)
		}
		found := objectOf(object.Key, info).Version
		if object.Version = cmp.Or(object.Version, found); found != object.Version {
			return Changed(object.Key)
		}
		return nil
	}
	err := check()
	if err == nil {
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err != nil {
		_ = file.Close() // it was only read
		return nil, "", failure("read", object.Key, err)
	}
	return &reader{from: file, key: object.Key, left: length, check: check}, object.Version, nil
}

// PutFile writes a local file as an object.
func PutFile(ctx context.Context, store Store, key, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return store.Put(ctx, key, io.NewSectionReader(file, 0, info.Size()))
}

// unknownProperty fails on one that is not among those which a store takes.
func unknownProperty(properties map[string]string, known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !slices.Contains(known, name) && name != Timeout {
			return fault.New(fault.Unsupported, "the property %.60q is not supported for this store", name)
		}
	}
	return nil
}

func objectOf(key string, info fs.FileInfo) Object {
	var serial uint64
	switch system := info.Sys().(type) {
	case *syscall.Stat_t:
		serial = system.Ino
	case *hdfs.FileStatus:
		serial = system.GetFileId()
	}
	return Object{Key: key, Size: info.Size(), Modified: info.ModTime(), Folder: info.IsDir(), mode: info.Mode(), Version: fmt.Sprintf("%x-%x-%x", serial, info.ModTime().UnixNano(), info.Size())}
}

// Changed is the failure to read an object that is no longer the one that was listed.
func Changed(key string) error {
	return fault.New(fault.Stale, "%s was changed while it was being read", key)
}

func readFailure(key string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.Stale, "cannot read %s: it does not exist", key)
	}
	return failure("read", key, err)
}

// reader gives so many bytes of an object. It gives the last of them only if check, where there is one, passes.
type reader struct {
	from  io.ReadCloser
	key   string
	left  int64
	check func() error
}

func (r *reader) Read(into []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.from.Read(into[:min(int64(len(into)), r.left)])
	switch r.left -= int64(n); {
	case r.left == 0 && r.check != nil:
		if err := r.check(); err != nil {
			return 0, err
		}
		return n, nil
	case r.left == 0:
		return n, nil
	case errors.Is(err, io.EOF):
		return n, Changed(r.key)
	}
	return n, readFailure(r.key, err)
}

func (r *reader) Close() error { return r.from.Close() }

// failure says what a store could not do; nil without an error.
func failure(verb, key string, err error) error {
	if !fault.Is(err, fault.Internal) {
		return err
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err
	}
	if isSilence(err) {
		return fault.New(fault.Timeout, "cannot %s %s: the store did not answer within %s", verb, key, Timeout)
	}
	cause, _, _ := strings.Cut(err.Error(), "\n") // the rest is Java's stack
	return fault.New(fault.Remote, "cannot %s %s: %.500s", verb, key, cause)
}

// Package blob reads and writes objects in the stores that data files live in: directories, S3 and HDFS.
package blob

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/user"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// Object is a file in a store.
type Object struct {
	// Key is the object's path from the store's root, with slashes.
	Key      string
	Size     int64
	Modified time.Time
	// version is what the store tells the object's contents apart by, if not by their size and time.
	version string
	// vague is set in a listing that has only the key, for a match to be looked at.
	folder, vague bool
}

// Store is a tree of objects.
type Store interface {
	// Glob lists, in order, the objects whose keys match a pattern of *, ? and []. A key matches just its object, and a folder's what is in that.
	// A wildcard passes over names that start with a point or an underscore.
	Glob(ctx context.Context, pattern string) ([]Object, error)
	// Open reads an object. It fails if that has changed since it was listed.
	Open(ctx context.Context, object Object) (io.ReadCloser, error)
	// Read reads some bytes of an object that never changes.
	Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// Put writes an object, which appears whole or not at all.
	Put(ctx context.Context, key string, content *io.SectionReader) error
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, key string) error
	Close()
}

// patience is how long a remote store may be silent.
const patience = 30 * time.Second

// OpenRemote returns the store of a URL, and its key there. The store has no credentials but those in the properties.
// user is the name by which an HDFS without Kerberos is called, unless they give another.
func OpenRemote(ctx context.Context, url string, properties map[string]string, user string) (store Store, key string, err error) {
	scheme, rest, _ := strings.Cut(url, "://")
	host, key, _ := strings.Cut(rest, "/")
	if strings.Contains(host, "@") {
		return nil, "", fault.New(fault.Invalid, "credentials go in properties, not in the path")
	}
	switch strings.ToLower(scheme) {
	case "s3", "s3a":
		store, err = openS3(host, properties)
	case "hdfs":
		store, err = openHDFS(ctx, host, properties, user)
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
	name := os.Getenv("HADOOP_USER_NAME")
	if own, err := user.Current(); name == "" && err == nil {
		name = own.Username
	}
	keytab, _ := os.ReadFile(strings.TrimPrefix(os.Getenv("KRB5_CLIENT_KTNAME"), "FILE:")) // Kerberos says if it is needed
	return OpenRemote(ctx, url, map[string]string{"kerberos_principal": name, "kerberos_keytab_content": base64.StdEncoding.EncodeToString(keytab)}, name)
}

// section reads a part of a file that can seek, and closes that at the end.
func section(file io.ReadSeekCloser, key string, offset, length int64) (io.ReadCloser, error) {
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(failure("read", key, err), file.Close())
	}
	return &reader{ReadCloser: struct {
		io.Reader
		io.Closer
	}{io.LimitReader(file, length), file}, Key: key, Size: length}, nil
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
		if !slices.Contains(known, name) {
			return fault.New(fault.Unsupported, "the property %.60q is not supported for this store", name)
		}
	}
	return nil
}

func objectOf(key string, info fs.FileInfo) Object {
	return Object{Key: key, Size: info.Size(), Modified: info.ModTime(), folder: info.IsDir()}
}

// checkSame fails unless a file is still the object that was listed.
func checkSame(object Object, now fs.FileInfo) error {
	if now.Size() != object.Size || !now.ModTime().Equal(object.Modified) {
		return changed(object.Key)
	}
	return nil
}

func changed(key string) error {
	return fault.New(fault.Remote, "%s was changed while it was being read", key)
}

// hiddenName returns a name beside a key's that no wildcard matches, for an object while it is written.
func hiddenName(key string) string { return path.Join(path.Dir(key), "."+rand.Text()) }

// patientConn gives up on a peer that is silent for too long while it is waited for.
type patientConn struct{ net.Conn }

func (c patientConn) Read(into []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(patience))
	return c.Conn.Read(into)
}

func (c patientConn) Write(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(patience)) // an answer may be waited for already
	return c.Conn.Write(data)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	connection, err := (&net.Dialer{Timeout: patience / 3}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return patientConn{connection}, nil
}

// reader explains a failure to read an object, and takes no early end for its whole.
type reader struct {
	io.ReadCloser
	Object
	read int64
}

func (r *reader) Read(into []byte) (int, error) {
	n, err := r.ReadCloser.Read(into)
	if r.read += int64(n); errors.Is(err, io.EOF) && r.read != r.Size {
		return n, changed(r.Key)
	}
	if !errors.Is(err, io.EOF) {
		err = failure("read", r.Key, err)
	}
	return n, err
}

// removal is the failure of a Delete.
func removal(key string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return failure("delete", key, err)
}

// failure says what a store could not do; nil without an error.
func failure(verb, key string, err error) error {
	if !fault.Is(err, fault.Internal) {
		return err
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err
	}
	cause, _, _ := strings.Cut(err.Error(), "\n") // the rest is Java's stack
	return fault.New(fault.Remote, "cannot %s %s: %.500s", verb, key, cause)
}

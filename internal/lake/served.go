package lake

import (
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"crypto/md5"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/twmb/avro/ocf"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// maxTranslations is how many files of a volume are kept in their served form.
const maxTranslations = 16

// keyNames is how many names a key has: the home, the table's id and the file's.
const keyNames = 3

// Owner returns the table of a snapshot that needs the file of a key; nil if none does.
func Owner(snapshot *txn.Snapshot, key string) *txn.Table {
	id, _ := strconv.ParseUint(path.Base(path.Dir(key)), 10, 64) // no table has 0
	if table := snapshot.Table(catalog.ID(id)); table != nil && Published(table) && slices.Contains(table.Lake.Keys(), key) {
		return table
	}
	return nil
}

// Served returns a table's volume as the S3 API serves it, and its address.
func (l *Lake) Served(t *txn.Table) (link *blob.Link, url string) {
	v := l.volume(t.Schema.Volume())
	return &v.served, v.url
}

// keyOf returns the key of a file's address, whichever the volume had then.
func keyOf(url string) string {
	names := strings.Split(url, "/")
	return path.Join(names[max(len(names)-keyNames, 0):]...)
}

// ServedURL returns the address of one of the lake's files in the S3 API.
func ServedURL(url string) string { return "s3://" + catalog.LakeBucket + "/" + keyOf(url) }

// ServedMetadata returns Iceberg metadata with such addresses.
func ServedMetadata(content []byte) ([]byte, error) {
	var m tableMetadata
	if err := json.Unmarshal(content, &m); err != nil {
		return nil, err
	}
	m.Location = strings.TrimSuffix(ServedURL(m.Location+"/file"), "/file")
	for i := range m.Snapshots {
		m.Snapshots[i].ManifestList = ServedURL(m.Snapshots[i].ManifestList)
	}
	return json.Marshal(&m)
}

// translator is a volume whose Iceberg metadata names each file by its ServedURL. A file always translates to the same bytes.
type translator struct {
	blob.Store
	root  string
	known *lru.Cache[string, []byte]
}

func (v *volume) openServed() (blob.Store, string, error) {
	store, root, err := v.Open()
	known, _ := lru.New[string, []byte](maxTranslations) // the size is valid
	return &translator{store, root, known}, root, err
}

func isMetadata(key string) bool { return path.Ext(key) == ".avro" || path.Ext(key) == ".json" }

func (t *translator) Look(ctx context.Context, key string) (blob.Object, error) {
	object, err := t.Store.Look(ctx, key)
	if err != nil || !isMetadata(key) {
		return object, err
	}
	content, err := t.content(ctx, key)
	return blob.Object{Key: key, Size: int64(len(content)), Modified: object.Modified, Version: fmt.Sprintf("%x", md5.Sum(content))}, err
}

func (t *translator) Read(ctx context.Context, object blob.Object, offset, length int64) (io.ReadCloser, string, error) {
	if !isMetadata(object.Key) {
		return t.Store.Read(ctx, object, offset, length)
	}
	content, err := t.content(ctx, object.Key)
	if err == nil && fmt.Sprintf("%x", md5.Sum(content)) != object.Version {
		err = blob.Changed(object.Key)
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(content), offset, length)), object.Version, err
}

func (t *translator) content(ctx context.Context, key string) (content []byte, err error) {
	if known, found := t.known.Get(key); found {
		return known, nil
	}
	object, err := blob.Find(ctx, t.Store, key)
	if err != nil {
		return nil, err
	}
	stored, err := blob.Open(ctx, t.Store, object)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	if content, err = io.ReadAll(stored); err == nil && path.Ext(key) == ".json" {
		content, err = ServedMetadata(content)
	} else if err == nil {
		content, err = t.manifest(ctx, content)
	}
	if err == nil {
		t.known.Add(key, content)
	}
	return content, err
}

// manifest translates a manifest, or a list of them.
func (t *translator) manifest(ctx context.Context, stored []byte) ([]byte, error) {
	reader, err := ocf.NewReader(bytes.NewReader(stored))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	header := reader.Metadata()
	schema, own := ocf.WithSchema(string(header["avro.schema"])), maps.Clone(header)
	maps.DeleteFunc(own, func(name string, _ []byte) bool { return strings.HasPrefix(name, "avro.") })
	var served bytes.Buffer
	// PyIceberg cannot read a file that names no codec.
	writer, err := ocf.NewWriter(&served, reader.Schema(), schema, ocf.WithMetadata(own), ocf.WithSyncMarker(md5.Sum(stored)), ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)))
	for err == nil {
		var record map[string]any
		if err = reader.Decode(&record); errors.Is(err, io.EOF) {
			err = writer.Close()
			return served.Bytes(), err
		}
		if file, found := record["data_file"].(map[string]any); found {
			file["file_path"] = ServedURL(fmt.Sprint(file["file_path"]))
		} else if url, found := record["manifest_path"].(string); found {
			content, failed := t.content(ctx, path.Join(t.root, keyOf(url)))
			record["manifest_path"], record["manifest_length"], err = ServedURL(url), int64(len(content)), cmp.Or(err, failed)
		}
		err = cmp.Or(err, writer.Encode(record))
	}
	return nil, err
}

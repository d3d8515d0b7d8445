package warm

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// TrinoQuery is what counts of the event that Trino gives its listeners at the end of a query.
type TrinoQuery struct {
	Metadata   struct{ QueryID, Query string }
	Context    struct{ Catalog, Schema string }
	CreateTime time.Time
	IOMetadata struct{ Inputs []TrinoInput }
}

// TrinoInput is a table that a query has read. Only the Hive connector names the partitions.
type TrinoInput struct {
	CatalogName, Schema, Table string
	ConnectorInfo              struct {
		PartitionIDs []string
		Truncated    bool
	}
}

// ReadTrinoLog passes visit each event of a text, in which they follow each other or are the items of arrays.
func ReadTrinoLog(text io.Reader, visit func(*TrinoQuery)) error {
	decoder := jsontext.NewDecoder(text, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for number := 1; ; {
		var err error
		var query TrinoQuery
		if kind := decoder.PeekKind(); kind == '[' || kind == ']' {
			_, err = decoder.ReadToken()
		} else if err = json.UnmarshalDecode(decoder, &query, json.MatchCaseInsensitiveNames(true)); err == nil && query.CreateTime.IsZero() {
			err = errors.New("it has no createTime")
		} else if err == nil {
			visit(&query)
			number++
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fault.New(fault.Invalid, "event %d is not one of a Trino query that has ended: %.300v", number, err)
		}
	}
}

// maxImported is how many ids are remembered, so that a log which is sent again does not count twice.
const maxImported = 200_000

// WasImported reports whether a query has been counted.
func (k *Keeper) WasImported(id string) bool { return id != "" && k.imported.Contains(id) }

// NoteImported remembers that it has.
func (k *Keeper) NoteImported(id string) { k.imported.Add(id, struct{}{}) }

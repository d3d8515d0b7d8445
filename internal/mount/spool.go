package mount

import (
	"bytes"
	"crypto/md5"
	"encoding/hex"
	"hash"
	"io"
	"os"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/fault"
)

// A spool of more than memoryBytes is in a file, and asks for room after each roomBytes.
const memoryBytes, roomBytes = 64 << 10, 16 << 20

// Spool is content on its way to a store. It is whole and checked before any of it goes there, and can be sent again.
type Spool struct {
	stores *Stores
	memory []byte
	file   *os.File
	size   int64
	sum    hash.Hash
}

// NewSpool returns an empty one, which must be closed.
func (t Tree) NewSpool() *Spool { return &Spool{stores: t.stores, sum: md5.New()} }

func (s *Spool) Write(data []byte) (_ int, err error) {
	before := s.size
	s.size += int64(len(data))
	if _, _ = s.sum.Write(data); s.size <= memoryBytes {
		s.memory = append(s.memory, data...)
		return len(data), nil
	}
	if s.file == nil || before/roomBytes < s.size/roomBytes {
		err = s.stores.Cache.GiveWay()
	}
	if s.file == nil && err == nil {
		if s.file, err = s.stores.Cache.Scratch(); err == nil {
			_, err = s.file.Write(s.memory)
		}
	}
	if err == nil {
		_, err = s.file.Write(data)
	}
	if err != nil {
		return 0, fault.OfDisk(err)
	}
	return len(data), nil
}

// Close frees the content.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close() // it has no name
	}
}

func (s *Spool) draft(attributes blob.Attributes, over *string) blob.Draft {
	var content io.ReaderAt = bytes.NewReader(s.memory)
	if s.file != nil {
		content = s.file
	}
	return blob.Draft{Content: io.NewSectionReader(content, 0, s.size), Attributes: attributes.With(blob.Attributes{blob.ETag: hex.EncodeToString(s.sum.Sum(nil))}), Over: over}
}

package load

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/store/disk"
)

const (
	// heldBytes is the size from which a text goes to disk, and maxBytes the most that it may have, once it is decompressed.
	heldBytes = 1 << 20
	maxBytes  = 100 << 30
	// The disk's room is checked each roomBytes.
	roomBytes = 32 << 20
)

// Spools holds texts from when they arrive until they are loaded, so that a slow client holds up nothing, and a load can start again.
type Spools struct {
	Dir       string
	CheckRoom func() error
	// RecordBytes bounds one record.
	RecordBytes int
}

// Spool is one text, in memory or in a file.
type Spool struct {
	// File is empty while the text is in memory. Only one that has been kept has a Checksum.
	File     string `json:"file"`
	Bytes    int64  `json:"bytes"`
	Checksum uint32 `json:"checksum"`
	text     string
	// ending is set while the file may still grow.
	ending *ending
}

var copyBuffers = sync.Pool{New: func() any { return new([heldBytes]byte) }}

// Receive reads a text to its end. With onDisk it goes to a file however small it is.
func (s *Spools) Receive(from io.Reader, onDisk bool) (Spool, error) {
	return s.receive(from, onDisk, func(Spool) {})
}

func (s *Spools) receive(from io.Reader, onDisk bool, grown func(Spool)) (spool Spool, err error) {
	buffer := copyBuffers.Get().(*[heldBytes]byte)
	defer copyBuffers.Put(buffer)
	var file *os.File
	for more := true; more && err == nil; {
		var n int
		if n, err = format.Fill(from, buffer[:]); errors.Is(err, io.EOF) {
			more, err = false, nil
		}
		if err == nil && file == nil && !more && !onDisk {
			return Spool{Bytes: int64(n), text: string(buffer[:n])}, nil
		}
		if err == nil && spool.Bytes%roomBytes == 0 {
			err = s.CheckRoom()
		}
		if err == nil && file == nil {
			spool.File = rand.Text()
			// Without O_TRUNC, for which ext4 would write the file out as it is closed.
			file, err = os.OpenFile(s.Path(spool), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		}
		if spool.Bytes += int64(n); spool.Bytes > maxBytes {
			err = fault.New(fault.TooLarge, "a load may have at most %s", humanize.IBytes(maxBytes))
		}
		if err == nil {
			_, err = file.Write(buffer[:n])
			grown(spool)
		}
	}
	if file != nil {
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		s.Remove(spool)
	}
	return spool, fault.OfDisk(err)
}

// Path returns the path of a spool's file.
func (s *Spools) Path(spool Spool) string { return filepath.Join(s.Dir, spool.File) }

// Remove deletes spools. The next start sweeps up one that stays.
func (s *Spools) Remove(spools ...Spool) {
	for _, spool := range spools {
		if spool.File != "" {
			_ = os.Remove(s.Path(spool))
		}
	}
}

// sum returns the checksum of a spool's file, once that is durable.
func (s *Spools) sum(spool Spool) (uint32, error) {
	file, err := os.Open(s.Path(spool))
	if err != nil {
		return 0, err
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err = io.Copy(sum, file)
	return sum.Sum32(), errors.Join(err, file.Sync(), file.Close())
}

// keep makes spools on disk durable.
func (s *Spools) keep(spools []Spool) (err error) {
	for i := 0; i < len(spools) && err == nil; i++ {
		spools[i].Checksum, err = s.sum(spools[i])
	}
	return cmp.Or(err, disk.SyncDir(vfs.Default, s.Dir))
}

// verify fails unless spools are as they were kept.
func (s *Spools) verify(spools []Spool) error {
	for _, spool := range spools {
		if sum, err := s.sum(spool); err != nil || sum != spool.Checksum {
			return fault.New(fault.Corrupt, "the data of the prepared load is damaged or missing")
		}
	}
	return nil
}

// Source returns the text of some spools, each of which starts as a text does.
func (s *Spools) Source(options *format.Options, spools ...Spool) (source Source) {
	for _, spool := range spools {
		source.Bytes += spool.Bytes
	}
	source.Blocks = func(yield func(format.Block, error) bool) {
		for i, spool := range spools {
			var origin fmt.Stringer
			if len(spools) > 1 {
				origin = format.Name(fmt.Sprint("part ", i+1))
			}
			if spool.File == "" && !yield(options.Whole(spool.text, origin), nil) ||
				spool.File != "" && !s.yieldAll(options, origin, "", func() (io.ReadCloser, error) { return s.open(spool) }, yield) {
				return
			}
		}
	}
	return source
}

// yieldAll passes on the blocks of a file, and reports whether more are wanted.
func (s *Spools) yieldAll(options *format.Options, origin fmt.Stringer, compression string, open func() (io.ReadCloser, error), yield func(format.Block, error) bool) bool {
	file, err := open()
	var text io.Reader
	if err == nil {
		defer file.Close()
		text, err = format.Decompress(file, compression)
	}
	if err != nil {
		yield(format.Block{}, err)
		return false
	}
	for block, err := range options.Blocks(text, origin, blockBytes, s.RecordBytes) {
		if !yield(block, err) || err != nil {
			return false
		}
	}
	return true
}

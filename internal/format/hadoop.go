package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"path"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/pierrec/lz4/v4"

	"github.com/freshetdb/freshet/internal/fault"
)

// maxHadoopBlockBytes is far above the size of the buffers that Hadoop compresses.
const maxHadoopBlockBytes = 64 << 20

// DecompressAsHadoop returns what a file holds, by the codec that Hadoop picks for its name.
func DecompressAsHadoop(from io.Reader, name string) (io.Reader, error) {
	switch extension := path.Ext(name); extension {
	case ".deflate":
		reader, err := zlib.NewReader(from)
		return decompressed{reader}, decompressionFailure(err)
	case ".snappy":
		return decompressed{&hadoopBlocks{from: from, decode: func(packed, room []byte) ([]byte, error) {
			if size, err := snappy.DecodedLen(packed); err != nil || size > len(room) {
				return nil, snappy.ErrCorrupt
			}
			return snappy.Decode(room, packed)
		}}}, nil
	case ".lz4":
		return decompressed{&hadoopBlocks{from: from, decode: func(packed, room []byte) ([]byte, error) {
			size, err := lz4.UncompressBlock(packed, room)
			return room[:size], err
		}}}, nil
	case ".lzo", ".lzo_deflate":
		return nil, fault.New(fault.Unsupported, "the compression LZO is not supported")
	default:
		return Decompress(from, extensions[extension])
	}
}

// hadoopBlocks reads blocks that each have their plain length, and then compressed chunks that each have their own.
type hadoopBlocks struct {
	from   io.Reader
	decode func(packed, room []byte) ([]byte, error)
	// owed is what the block has yet to give, after plain.
	owed   int
	plain  []byte
	room   []byte
	packed bytes.Buffer
}

func (h *hadoopBlocks) length() (int, error) {
	var length uint32
	err := binary.Read(h.from, binary.BigEndian, &length)
	if length > maxHadoopBlockBytes {
		err = errors.New("a block is too long")
	}
	return int(length), err
}

func (h *hadoopBlocks) Read(into []byte) (n int, err error) {
	for len(h.plain) == 0 && err == nil {
		if h.owed == 0 {
			h.owed, err = h.length()
		} else if err = h.chunk(); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	n = copy(into, h.plain)
	h.plain = h.plain[n:]
	return n, err
}

func (h *hadoopBlocks) chunk() error {
	size, err := h.length()
	if h.packed.Reset(); err == nil {
		_, err = io.CopyN(&h.packed, h.from, int64(size))
	}
	if err != nil {
		return err
	}
	if len(h.room) < h.owed {
		h.room = make([]byte, h.owed)
	}
	h.plain, err = h.decode(h.packed.Bytes(), h.room[:h.owed])
	h.owed -= len(h.plain)
	return err
}

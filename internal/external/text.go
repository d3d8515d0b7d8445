package external

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/scan"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	maxLineBytes = 64 << 20
	// Each feed opens so many files ahead of the one that it reads, and makes so many rows at a time.
	filesAhead, rowsAtOnce = 4, 256
)

// texts returns a source for each thread, among which the files are shared.
func (r *reader) texts(files []*File, outputs []output) (sources []string) {
	shares := make([][]*File, min(len(files), r.catalog.Engine.Threads()))
	rows, kinds := make([]int64, len(shares)), append(typesOf(outputs), types.Of(types.Boolean))
	for _, file := range files {
		least := slices.Index(rows, slices.Min(rows))
		shares[least], rows[least] = append(shares[least], file), rows[least]+r.rowsOf(file)
		r.noted = append(r.noted, scan.File{Key: file.key, Rows: r.rowsOf(file)})
	}
	for i, share := range shares {
		sources = append(sources, r.inputs.Feed(kinds, int(rows[i]), func() engine.Feed {
			f := &textFeed{Table: r.Table, outputs: outputs, kinds: kinds, files: share, rows: types.NewRows(rowsAtOnce, len(kinds))}
			for i, o := range outputs {
				if f.plain = append(f.plain, nil); o.of.IsExact() || o.of.IsTemporal() {
					f.plain[i] = types.PlainParser(o.of)
				}
			}
			f.ctx, f.stop = context.WithCancel(r.ctx)
			return f
		}))
	}
	return sources
}

// textFeed is one pass over some text files.
type textFeed struct {
	*Table
	ctx     context.Context
	stop    context.CancelFunc
	outputs []output
	kinds   []types.Type
	// plain has a quick reader for each output that is a number or a time.
	plain []func(string, *types.Value) bool
	// files are yet to be read. So many of them are being fetched, for which fetching waits.
	files    []*File
	ahead    int
	fetching sync.WaitGroup

	// file is being read, if lines is not nil, and skip of those are its header.
	file    *File
	content io.Closer
	lines   *bufio.Scanner
	skip    int
	// left are those of rows that no batch has taken.
	rows, left []types.Row
	texts      []string
}

// Next implements engine.Feed.
func (f *textFeed) Next() (batch *engine.Batch, err error) {
	for err == nil && (f.left != nil || f.lines != nil || len(f.files) > 0) {
		switch {
		case len(f.left) > 0:
			if batch == nil {
				batch = engine.NewBatch(f.kinds)
			}
			if f.left = batch.Append(f.left); len(f.left) > 0 {
				return batch, nil
			}
			f.left = nil
		case f.lines == nil:
			err = f.open()
		default:
			err = cmp.Or(f.ctx.Err(), f.read())
		}
	}
	if err == nil {
		return batch, nil
	} else if batch != nil {
		batch.Close()
	}
	if failure := fault.From(err); failure.Class == fault.BadValue || failure.Class == fault.Unsupported {
		err = fault.New(failure.Class, "cannot read %s of %s: %s", mount.URLOf(f.file.Name), f.Table, failure.Message)
	}
	return nil, err
}

func (f *textFeed) open() error {
	f.file, f.files, f.ahead = f.files[0], f.files[1:], max(f.ahead-1, 0)
	for ; f.ahead < min(filesAhead, len(f.files)); f.ahead++ {
		early := f.files[f.ahead]
		f.fetching.Go(func() { early.Prefetch(f.ctx) })
	}
	content, err := f.file.Open(f.ctx)
	if err != nil {
		return err
	}
	f.content = content
	plain, err := format.DecompressAsHadoop(content, f.file.Key)
	if err != nil {
		return err
	}
	f.lines, f.skip = bufio.NewScanner(plain), f.file.text.skip
	f.lines.Buffer(make([]byte, 0, min(f.file.Size+1, 256<<10)), maxLineBytes)
	first := true
	f.lines.Split(func(data []byte, atEnd bool) (int, []byte, error) {
		size, line := cutLine(data, atEnd && f.lines.Err() == nil) // a failure leaves no last line
		if first && line != nil {
			line, first = bytes.TrimPrefix(line, []byte("\ufeff")), false
		}
		return size, line, nil
	})
	return nil
}

// cutLine ends a line as Hadoop does: at \n, \r\n or \r.
func cutLine(data []byte, atEnd bool) (size int, line []byte) {
	end := bytes.IndexByte(data, '\n')
	if size = end + 1; end < 0 {
		end, size = len(data), len(data)
	}
	if early := bytes.IndexByte(data[:end], '\r'); early >= 0 && early < end-1 {
		return early + 1, data[:early]
	}
	if size == 0 || size == end && !atEnd {
		return 0, nil
	}
	return size, bytes.TrimSuffix(data[:end], []byte("\r"))
}

// read makes more rows, and ends the file at its end.
func (f *textFeed) read() error {
	count, text, wanted := 0, f.file.text, 0
	columns := len(f.fields) - len(f.PartitionBy)
	for _, o := range f.outputs {
		if o.field != nil && !o.field.inPath {
			wanted = max(wanted, o.field.id)
		}
	}
	more := true
	for count < len(f.rows) && more {
		if more = f.lines.Scan(); !more {
			break
		} else if f.skip > 0 {
			f.skip--
			continue
		}
		f.texts = text.split(f.texts[:0], f.lines.Text(), wanted, columns)
		f.fill(f.rows[count])
		count++
	}
	if count > 0 {
		f.left = f.rows[:count]
	}
	if more {
		return nil
	}
	err := f.lines.Err()
	if f.closeFile(); errors.Is(err, bufio.ErrTooLong) {
		return fault.New(fault.BadValue, "a line is longer than %d bytes", maxLineBytes)
	}
	return err
}

// fill makes a row of the texts of a line.
func (f *textFeed) fill(row types.Row) {
	for i := range f.outputs {
		o := &f.outputs[i]
		if o.field == nil || o.field.inPath || o.field.id > len(f.texts) {
			row[i] = o.absent(f.file)
		} else if text := f.texts[o.field.id-1]; f.plain[i] == nil || text == f.file.text.null || !f.plain[i](text, &row[i]) {
			row[i] = o.field.unpadded(f.file.text.value(text, o.of, 1))
		}
	}
}

func (f *textFeed) closeFile() {
	if f.content != nil {
		_ = f.content.Close() // it was only read
	}
	f.content, f.lines = nil, nil
}

// Close implements engine.Feed.
func (f *textFeed) Close() {
	f.stop()
	f.fetching.Wait()
	f.closeFile()
}

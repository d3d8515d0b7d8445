package upload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/bind"
)

const (
	blockBytes  = 1 << 20
	recordBytes = 32 << 20
	clearLine   = "\r\x1b[K"
)

// meter shows how much of a file has been read.
type meter struct {
	File        *os.File
	out         io.Writer
	doing       string
	read, bytes int64
	shown       time.Time
}

func (m *meter) Read(into []byte) (int, error) {
	n, err := m.File.Read(into)
	if m.read += int64(n); m.out != nil && (time.Since(m.shown) > time.Second/10 || err != nil) {
		m.shown = time.Now()
		_, _ = fmt.Fprintf(m.out, "%s%s %s: %s of %s", clearLine, m.doing, filepath.Base(m.File.Name()), humanize.IBytes(uint64(m.read)), humanize.IBytes(uint64(m.bytes)))
	}
	return n, err
}

// read passes use a file's content. If that is text, it is decompressed and in UTF-8.
func (l *Loader) read(path, doing string, isText bool, use func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, errors.New("this is no plain file, and one is read twice"))
	}
	var content io.Reader = &meter{File: file, out: l.Progress, doing: doing, bytes: info.Size(), shown: time.Now()}
	if _, compression := format.OfName(path); isText {
		if content, err = format.Decompress(content, compression); err != nil {
			return err
		}
		content = transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	}
	return use(content)
}

// start returns the first bytes of a text.
func (l *Loader) start(path string, bytes int64) (start string, err error) {
	err = l.read(path, "reading", true, func(text io.Reader) error {
		content, err := io.ReadAll(io.LimitReader(text, bytes))
		start = string(content)
		return err
	})
	return start, err
}

// unchanged is a file that is sent as it is.
type unchanged struct {
	*Loader
	path  string
	kind  format.Kind
	found func() []column
}

func (u *unchanged) columns() []column          { return u.found() }
func (u *unchanged) headers() map[string]string { return map[string]string{"format": string(u.kind)} }

func (u *unchanged) send(to io.Writer) error {
	return u.read(u.path, "sending", u.kind != format.Parquet, func(content io.Reader) error {
		_, err := io.Copy(to, content)
		return err
	})
}

func surveyJSON(path string, sample *load.Sample, l *Loader) (input, error) {
	err := l.read(path, "reading", true, func(text io.Reader) error {
		return sample.Read(sample.Format.Blocks(text, nil, blockBytes, recordBytes), math.MaxInt64)
	})
	return &unchanged{l, path, format.JSON, func() (columns []column) {
		for i, name := range sample.Names {
			columns = append(columns, column{name, sample.Guesses[i].Type()})
		}
		return columns
	}}, cmp.Or(err, l.checkNames(sample.Names))
}

// withExecutor lends use an executor that can read one directory.
func withExecutor(dir string, use func(*engine.Engine) error) error {
	executor, err := engine.Open(engine.Options{MemoryBytes: 512 << 20, Threads: 1, SpillDir: dir})
	if err != nil {
		return err
	}
	defer executor.Close()
	return use(executor)
}

func describeParquet(ctx context.Context, path string, l *Loader) (input, error) {
	whole, err := filepath.Abs(path)
	if err == nil {
		whole, err = filepath.EvalSymlinks(whole)
	}
	if err != nil {
		return nil, err
	}
	var columns []column
	err = withExecutor(filepath.Dir(whole), func(executor *engine.Engine) error {
		files, err := query.Runner{Engine: executor}.Parquet(ctx, "it", []string{whole})
		for i := 0; err == nil && i < len(files.Output); i++ {
			columns = append(columns, column{files.Output[i].Name, bind.Storable(files.Output[i].Of)})
			err = l.checkNames(files.Names[i : i+1])
		}
		return err
	})
	return &unchanged{l, path, format.Parquet, func() []column { return columns }}, err
}

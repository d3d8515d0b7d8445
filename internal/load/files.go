package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// file is the origin of the blocks of one of FILES().
type file struct {
	blob.Object
	constants types.Row
}

func (f *file) String() string { return f.Key }

// maxColumns bounds those that a text can turn out to have.
const maxColumns = 4096

// Files returns the pipeline of some CSV or JSON files, with the columns that a sample of them has. Those from their paths come last.
func (s *Spools) Files(ctx context.Context, store blob.Store, objects []blob.Object, set *plan.FileSet) (*Pipeline, error) {
	p := &Pipeline{Format: &set.Format, Exact: true, Load: &plan.Load{Table: &catalog.Table{}}}
	files := make([]*file, len(objects))
	for i, object := range objects {
		constants, err := FromPath(object.Key, set.FromPath)
		if files[i], p.Source.Bytes = (&file{object, constants}), p.Source.Bytes+object.Size; err != nil {
			return nil, err
		}
	}
	blocks := func(files ...*file) iter.Seq2[format.Block, error] {
		return func(yield func(format.Block, error) bool) {
			for _, f := range files {
				_, compression := format.OfName(f.Key)
				if !s.yieldAll(&set.Format, f, cmp.Or(set.Compression, compression), func() (io.ReadCloser, error) { return blob.Open(ctx, store, f.Object) }, yield) {
					return
				}
			}
		}
	}
	sample := Sample{Format: &set.Format}
	for _, f := range files[:min(int64(len(files)), set.SampleFiles)] {
		if err := sample.Read(blocks(f), set.SampleRows); err != nil {
			return nil, err
		}
	}
	if sample.Names == nil {
		return nil, fault.New(fault.Invalid, "the sampled files have no row that can be read")
	}
	for i, name := range sample.Names {
		column := catalog.Column{Name: name, Type: sample.Guesses[i].Type()}
		p.Table.Columns, p.Fields = append(p.Table.Columns, column), append(p.Fields, plan.LoadField{Name: name, Place: i, Column: &column})
		p.Working = append(p.Working, &plan.Column{Name: name, Of: column.Type})
	}
	for _, name := range append([]string{plan.Operation}, set.FromPath...) {
		p.Working = append(p.Working, &plan.Column{Name: name, Of: types.Of(types.Varchar)})
	}
	p.Source.Blocks, p.Constants = blocks(files...), func(block *format.Block) types.Row { return block.Origin.(*file).constants }
	return p, nil
}

// FromPath returns the values that a key has for some names, in folders like name=value.
func FromPath(key string, names []string) (row types.Row, err error) {
	for _, name := range names {
		_, rest, found := strings.Cut("/"+path.Dir(key), "/"+name+"=")
		escaped, _, _ := strings.Cut(rest, "/")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil || !utf8.ValidString(value) {
			return nil, fault.New(fault.Invalid, "the path %s has no folder %s=value", key, name)
		}
		if row = append(row, types.NewString(value)); value == "__HIVE_DEFAULT_PARTITION__" {
			row[len(row)-1] = types.Value{}
		}
	}
	return row, nil
}

// Sample finds the columns of texts, and their types.
type Sample struct {
	Format  *format.Options
	Names   []string
	Guesses []format.Guess
}

var errEnough = errors.New("the sample is large enough")

func (s *Sample) add(name string) int {
	if len(s.Names) == maxColumns {
		return -1
	}
	s.Names, s.Guesses = append(s.Names, strings.Clone(name)), append(s.Guesses, format.Guess{})
	return len(s.Names) - 1
}

// Read takes up to so many records of a text. The first of a CSV says how many fields all have, and they are named $1, $2 and so on.
func (s *Sample) Read(blocks iter.Seq2[format.Block, error], records int64) error {
	for len(s.Names) < len(s.Format.Paths) {
		s.add(fmt.Sprint("$", len(s.Names)+1))
	}
	decoder, err := s.Format.Decoder(s.Names, s.add)
	if err != nil {
		return err
	}
	see := func(record *format.Record) error {
		for first := s.Names == nil && record.Problem == ""; first && len(s.Names) < min(len(record.Fields), maxColumns); {
			s.add(fmt.Sprint("$", len(s.Names)+1))
		}
		for i := 0; record.Problem == "" && i < min(len(record.Fields), len(s.Names)); i++ {
			s.Guesses[i].See(record.Fields[i], s.Format.Kind)
		}
		if records--; records == 0 {
			return errEnough
		}
		return nil
	}
	for block, err := range blocks {
		if err == nil {
			err = decoder.Each(&block, see)
		}
		if errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

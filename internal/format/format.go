// Package format cuts CSV and JSON into blocks that can be read apart, and those into records. It also finds the types of their fields.
package format

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/freshetdb/freshet/internal/fault"
)

// Kind is a format.
type Kind string

// The formats. This package does not read Parquet.
const (
	CSV     Kind = "csv"
	JSON    Kind = "json"
	Parquet Kind = "parquet"
)

// Options say how a text is laid out.
type Options struct {
	Kind Kind
	// Separator is between fields and Delimiter after rows. Enclose and Escape are 0 for none.
	Separator, Delimiter string
	Enclose, Escape      byte
	// Sequences gives n, t and the like their meanings after Escape, as MySQL does. EmptyNull makes an empty field NULL, unless it is enclosed.
	Sequences, EmptyNull, TrimSpace bool
	// Skip is how many records at the start are no data.
	Skip int64

	// Paths, if there are any, lead to the fields of a JSON record, and Root to the records of a document.
	Paths    []string
	Root     string
	Debezium bool
}

// Default is how StarRocks reads a text that comes with no options.
var Default = Options{Kind: CSV, Separator: "\t", Delimiter: "\n"}

// Form is how a field was written.
type Form uint8

// The forms. Only a JSON record can lack a field. Quoted is enclosed in CSV, and a string in JSON.
const (
	Absent Form = iota
	Null
	Bare
	Quoted
)

// Field is a value as text.
type Field struct {
	Text string
	Form Form
}

// Record is one row of a block. It is valid only while it is being visited.
type Record struct {
	Fields []Field
	// Text is the record as it was written, from Offset in its block.
	Text   string
	Offset int
	// Problem, if set, is why the record has no fields.
	Problem string
	// Delete is set for a Debezium event that removes its row.
	Delete bool
}

// Block is whole records.
type Block struct {
	Text string
	// Origin, if set, names the file or the message. Lines counts those of it that come before the block.
	Origin fmt.Stringer
	Lines  int64
	// inArray is set if the block starts inside a JSON array, and more if another block follows.
	inArray, more bool
}

// Name is an Origin that is just a text.
type Name string

func (n Name) String() string { return string(n) }

// Place names the line of a block that has an offset.
func (o *Options) Place(block *Block, offset int) string {
	line := fmt.Sprint("line ", block.Lines+1+o.lines(block.Text[:offset]))
	if block.Origin != nil {
		return block.Origin.String() + ", " + line
	}
	return line
}

func (o *Options) lines(text string) int64 {
	if o.Kind == JSON || strings.HasSuffix(o.Delimiter, "\n") {
		return int64(strings.Count(text, "\n"))
	}
	return int64(strings.Count(text, o.Delimiter))
}

const byteOrderMark = "\ufeff"

// Blocks yields a text in blocks of about a size. It fails on a record that is larger than limit.
func (o *Options) Blocks(text io.Reader, origin fmt.Stringer, size, limit int) iter.Seq2[Block, error] {
	return func(yield func(Block, error) bool) {
		next, buffer, skip := Block{Origin: origin}, make([]byte, 0, size), o.Skip
		for first := true; ; {
			n, err := Fill(text, buffer[len(buffer):cap(buffer)])
			if err != nil && !errors.Is(err, io.EOF) {
				yield(Block{}, err)
				return
			}
			block := next
			block.Text, block.more = string(buffer[:len(buffer)+n]), err == nil
			if first && (len(block.Text) >= len(byteOrderMark) || !block.more) {
				block.Text, first = strings.TrimPrefix(block.Text, byteOrderMark), false
			}
			o.skipRecords(&block, &skip)
			end := len(block.Text)
			if block.more {
				end, next.inArray = o.cut(block)
			}
			rest := block.Text[end:]
			if block.Text = block.Text[:end]; (end > 0 || !block.more) && !yield(block, nil) || !block.more {
				return
			}
			if next.Lines = block.Lines + o.lines(block.Text); len(rest) > limit {
				yield(Block{}, fault.New(fault.Limit, "the record at %s is longer than %s; is a quote left open, or the row delimiter another?",
					o.Place(&next, 0), humanize.IBytes(uint64(limit))))
				return
			}
			buffer = append(slices.Grow(buffer[:0], 2*len(rest)), rest...)
		}
	}
}

// Fill is io.ReadFull, but tells the end of the text from a reader that was cut short.
func Fill(from io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = from.Read(buffer[n:])
		n += more
	}
	return n, err
}

// Whole returns a text that is in memory as one block.
func (o *Options) Whole(text string, origin fmt.Stringer) Block {
	block, skip := Block{Text: strings.TrimPrefix(text, byteOrderMark), Origin: origin}, o.Skip
	o.skipRecords(&block, &skip)
	return block
}

func (o *Options) skipRecords(block *Block, count *int64) {
	for scanner := (csvScanner{Options: o}); *count > 0 && o.Kind == CSV; *count-- {
		size, whole := scanner.scan(block.Text)
		if !whole && block.more {
			return
		}
		block.Lines, block.Text = block.Lines+o.lines(block.Text[:size]), block.Text[size:]
		if block.Text == "" && !block.more {
			return
		}
	}
}

// cut returns the end of the last record that is surely whole, and whether that is inside a JSON array.
func (o *Options) cut(block Block) (end int, inArray bool) {
	if o.Kind == JSON {
		return cutJSON(block.Text, block.inArray, o.Root == "")
	}
	return o.cutCSV(block.Text), false
}

// Decoder reads the records of blocks. One goroutine uses it at a time.
type Decoder interface {
	// Each passes visit every record of a block, until that fails or the block cannot be read any further.
	Each(block *Block, visit func(*Record) error) error
}

// Decoder returns a reader of records. In JSON, names are the keys of the fields, and unknown, if set, is asked for the place of any other key; -1 for none.
func (o *Options) Decoder(names []string, unknown func(key string) int) (Decoder, error) {
	if o.Kind == JSON {
		return newJSONScanner(o, names, unknown)
	}
	return &csvScanner{Options: o}, nil
}

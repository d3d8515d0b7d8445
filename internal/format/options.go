package format

import (
	"compress/bzip2"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/freshetdb/freshet/internal/fault"
)

const maxSeparatorBytes = 50

// Set takes an option by its name in Stream Load. It returns false for any other name.
func (o *Options) Set(name, value string) (known bool, err error) {
	switch name {
	case "format":
		if o.Kind = Kind(strings.ToLower(value)); o.Kind != CSV && o.Kind != JSON && o.Kind != Parquet {
			return true, fault.New(fault.Unsupported, "the format %.40q is not supported; use csv, json or parquet", value)
		}
	case "column_separator":
		o.Separator, err = unescaped(value, 1, maxSeparatorBytes)
	case "row_delimiter", "line_delimiter":
		o.Delimiter, err = unescaped(value, 1, maxSeparatorBytes)
	case "enclose":
		value, err = unescaped(value, 0, 1)
		o.Enclose = (value + "\x00")[0]
	case "escape":
		value, err = unescaped(value, 0, 1)
		o.Escape = (value + "\x00")[0]
	case "skip_header":
		var count uint64
		count, err = strconv.ParseUint(value, 10, 63)
		o.Skip = int64(count)
	case "trim_space":
		o.TrimSpace, err = strconv.ParseBool(value)
	case "strip_outer_array", "ignore_json_size":
		_, err = strconv.ParseBool(value)
	case "jsonpaths":
		if value != "" {
			err = json.Unmarshal([]byte(value), &o.Paths)
		}
	case "json_root":
		o.Root = value
	case "envelope":
		if o.Debezium = strings.EqualFold(value, "debezium"); !o.Debezium && !strings.EqualFold(value, "none") {
			err = errors.New("it must be debezium or none")
		}
	default:
		return false, nil
	}
	return true, BadOption(name, value, err)
}

// BadOption explains why an option's value could not be read; nil if it could.
func BadOption(name, value string, err error) error {
	if number, ok := errors.AsType[*strconv.NumError](err); ok {
		err = number.Err
	}
	if err == nil {
		return nil
	}
	return fault.New(fault.Invalid, "%s cannot be %.60q: %v", name, value, err)
}

// Check fails on options that contradict each other.
func (o *Options) Check() error {
	switch {
	case o.Kind != JSON && (o.Debezium || o.Paths != nil || o.Root != ""):
		return fault.New(fault.Invalid, "envelope, jsonpaths and json_root need the format json")
	case o.Kind == CSV && (strings.HasPrefix(o.Delimiter, o.Separator) || o.hasSpecials(o.Separator+o.Delimiter)):
		return fault.New(fault.Invalid, "the separator, the row delimiter, the quote and the escape must differ from each other")
	}
	return nil
}

var shortEscapes = strings.NewReplacer(`\t`, "\t", `\n`, "\n", `\r`, "\r", `\\`, `\`)

// unescaped reads \x01\x02 and \x0102 as bytes, and \t, \n and \r as they are in C.
func unescaped(text string, least, most int) (_ string, err error) {
	if len(text) > 2 && strings.EqualFold(text[:2], `\x`) {
		var decoded []byte
		decoded, err = hex.DecodeString(strings.ReplaceAll(strings.ToLower(text), `\x`, ""))
		text = string(decoded)
	} else {
		text = shortEscapes.Replace(text)
	}
	if err == nil && (len(text) < least || len(text) > most) {
		err = fmt.Errorf("it must have from %d to %d bytes", least, most)
	}
	return text, err
}

var extensions = map[string]string{".gz": "gzip", ".bz2": "bzip2", ".lz4": "lz4_frame", ".zst": "zstd"}

// OfName returns the format and the compression that a file's name tells; "" where it tells none.
func OfName(name string) (kind Kind, compression string) {
	name = strings.ToLower(name)
	if compression = extensions[path.Ext(name)]; compression != "" {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return map[string]Kind{".csv": CSV, ".tsv": CSV, ".json": JSON, ".jsonl": JSON, ".ndjson": JSON, ".parquet": Parquet}[path.Ext(name)], compression
}

// maxWindowBytes bounds the memory that a zstd stream can ask for.
const maxWindowBytes = 128 << 20

// Decompress returns what a compressed stream holds.
func Decompress(from io.Reader, compression string) (io.Reader, error) {
	switch strings.ToLower(compression) {
	case "", "identity", "none", "uncompressed":
		return from, nil
	case "gzip":
		reader, err := gzip.NewReader(from)
		return decompressed{reader}, decompressionFailure(err)
	case "bzip2":
		return decompressed{bzip2.NewReader(from)}, nil
	case "lz4", "lz4_frame":
		return decompressed{lz4.NewReader(from)}, nil
	case "zstd":
		// Without concurrency it starts no goroutine, and so needs no closing.
		reader, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
		return decompressed{reader}, err
	}
	return nil, fault.New(fault.Unsupported, "the compression %.40q is not supported; use gzip, bzip2, lz4_frame or zstd", compression)
}

type decompressed struct{ from io.Reader }

func (d decompressed) Read(into []byte) (int, error) {
	n, err := d.from.Read(into)
	if !errors.Is(err, io.EOF) {
		err = decompressionFailure(err)
	}
	return n, err
}

func decompressionFailure(err error) error {
	if fault.Is(err, fault.Internal) {
		return fault.New(fault.BadValue, "the data cannot be decompressed: %v", err)
	}
	return err
}

// DecodeBytes reads a VARBINARY, which is hexadecimal except in LOAD DATA.
func DecodeBytes(text string, o *Options) (string, error) {
	if o.Sequences {
		return text, nil
	}
	decoded, err := hex.DecodeString(text)
	if err != nil {
		return "", fmt.Errorf("%.40q is not hexadecimal", text)
	}
	return string(decoded), nil
}

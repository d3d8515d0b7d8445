package mysql

import (
	"bytes"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// reader takes fields off a packet. Past the end it gives zeros and sets short.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) take(n int) []byte {
	if n > len(r.data) {
		r.data, r.short = nil, true
		return nil
	}
	field := r.data[:n]
	r.data = r.data[n:]
	return field
}

// number reads an unsigned little-endian integer of so many bytes.
func (r *reader) number(size int) uint64 { return mysql.FixedLengthInt(r.take(size)) }

func (r *reader) uint32() uint32 { return uint32(r.number(4)) }

// terminated reads up to a NUL or the end.
func (r *reader) terminated() string {
	field, rest, _ := bytes.Cut(r.data, []byte{0})
	r.data = rest
	return string(field)
}

// counted reads bytes that their length precedes.
func (r *reader) counted() []byte {
	field, _, size, err := mysql.LengthEncodedString(r.data)
	if err != nil || len(r.data) == 0 {
		r.data, r.short = nil, true
		return nil
	}
	r.data = r.data[size:]
	return field
}

package rows

import (
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// lender gives out a value and wipes it on Close, as Pebble's cache may.
type lender struct {
	pebble.Reader
	value []byte
}

func (l lender) Get([]byte) ([]byte, io.Closer, error) { return l.value, l, nil }

func (l lender) Close() error {
	clear(l.value)
	return nil
}

func TestARowIsCopiedBeforeItsMemoryIsGivenBack(t *testing.T) {
	got, err := get(lender{value: []byte("\x07row")}, nil)
	if want := (commitlog.Image{ID: 7, Row: "row"}); got != want || err != nil {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

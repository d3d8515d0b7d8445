package load

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// A text is loaded as it arrives once it has headBytes, unless the load then has to wait for longer than patience.
const (
	headBytes = 16 << 20
	patience  = time.Second / 4
)

var errStalled error = fault.New(fault.Cancelled, "the text arrives slowly, and is loaded once it is whole")

// ending gets, once, what a reader of a growing file meets at its end: io.EOF if the text is whole.
type ending struct{ atomic.Pointer[error] }

func (e *ending) set(err error) { e.CompareAndSwap(nil, &err) }

// Stream receives a text and has it loaded. If a load that began early has given up on a slow sender, there is a second.
func (s *Spools) Stream(from io.Reader, load func(Spool) error) error {
	var end *ending
	var early chan error
	spool, err := s.receive(from, false, func(growing Spool) {
		if end == nil && growing.Bytes >= headBytes {
			end, early = new(ending), make(chan error, 1)
			growing.ending = end
			go func() {
				var err error
				defer func() { early <- err }()
				defer fault.Recover(&err)
				err = load(growing)
			}()
		}
	})
	defer s.Remove(spool)
	if end != nil {
		end.set(cmp.Or(err, io.EOF))
		// No load can have seen the end of a text that has stalled, so none has committed.
		if failure := <-early; !errors.Is(*end.Load(), errStalled) {
			return cmp.Or(err, failure)
		}
	}
	if err != nil {
		return err
	}
	return load(spool)
}

func (s *Spools) open(spool Spool) (io.ReadCloser, error) {
	file, err := os.Open(s.Path(spool))
	if err != nil || spool.ending == nil {
		return file, err
	}
	return tail{file, spool.ending}, nil
}

// tail reads a file that may still grow.
type tail struct {
	io.ReadCloser
	ending *ending
}

func (t tail) Read(into []byte) (int, error) {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		end := t.ending.Load()
		if n, err := t.ReadCloser.Read(into); err != io.EOF {
			return n, err
		}
		if end != nil {
			return 0, *end
		}
		if time.Since(start) > patience {
			t.ending.set(errStalled)
		}
	}
}

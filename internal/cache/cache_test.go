package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/freshetdb/freshet/internal/fault"
)

const pieceBytes, capacity = 100 << 10, 2 << 20

// source is a store in which each object is its name, repeated.
type source struct {
	*Cache
	t       *testing.T
	fetches atomic.Int64
}

func open(t *testing.T, dir string) *source {
	c, err := Open(dir, capacity)
	if err != nil {
		t.Fatal(err)
	}
	return &source{Cache: c, t: t}
}

func contentOf(name string) []byte { return bytes.Repeat([]byte(name), pieceBytes)[:pieceBytes] }

func (s *source) request(name string, use Use) Request {
	piece, _ := PieceOf(bytes.NewReader(contentOf(name)), 0, pieceBytes)
	return Request{Name: name, Pieces: []Piece{piece}, Use: use, Fetch: func(_ context.Context, _ []Piece, file io.WriterAt) error {
		s.fetches.Add(1)
		_, err := file.WriteAt(contentOf(name), 0)
		return err
	}}
}

// read checks an object, and returns the path that it had.
func (s *source) read(name string) string {
	lease, err := s.Get(s.t.Context(), s.request(name, Brief))
	if err != nil {
		s.t.Error(err)
		return ""
	}
	defer lease.Release()
	if content, _ := os.ReadFile(lease.Path); !bytes.Equal(content, contentOf(name)) || s.Used() > capacity {
		s.t.Errorf("%s is wrong, or %d bytes are too many", name, s.Used())
	}
	return lease.Path
}

func (s *source) expect(fetches int64) {
	s.t.Helper()
	if got := s.fetches.Swap(0); got != fetches {
		s.t.Fatalf("there were %d fetches, want %d", got, fetches)
	}
}

func TestConcurrentMissesMakeOneFetch(t *testing.T) {
	s := open(t, t.TempDir())
	var readers sync.WaitGroup
	for range 32 {
		readers.Go(func() { s.read("a") })
	}
	readers.Wait()
	s.expect(1)
}

func TestAScanLeavesWhatIsInUse(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	inUse := func() {
		for i := range 10 {
			s.read(fmt.Sprint("used", i))
		}
	}
	inUse()
	inUse()
	scan := WithVisit(t.Context(), &Visit{})
	for i := range 200 {
		for _, use := range []Use{Held, Brief} {
			if lease, err := s.Get(scan, s.request(fmt.Sprint("scanned", i), use)); err == nil {
				lease.Release()
			}
		}
	}
	s.expect(210)
	inUse()
	s.expect(0)
	if files, _ := os.ReadDir(dir); len(files) > 2*capacity/pieceBytes {
		t.Errorf("%d files are left", len(files))
	}
}

func TestDamageIsFetchedAgain(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	s.read("whole")
	paths := []string{s.read("flipped"), s.read("cut"), s.read("unindexed"), s.read("gone")}
	damage := func() {
		if err := errors.Join(os.WriteFile(paths[0], contentOf("other"), 0o600), os.Truncate(paths[1], 9), os.Remove(paths[3])); err != nil {
			t.Fatal(err)
		}
	}
	all := func() {
		for _, name := range []string{"whole", "flipped", "cut", "unindexed", "gone"} {
			s.read(name)
		}
	}
	s.expect(5)
	damage()
	all()
	s.expect(3)
	damage()
	stray := filepath.Join(dir, "stray")
	if err := errors.Join(os.Truncate(paths[2]+indexSuffix, 5), os.WriteFile(stray, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	s = open(t, dir)
	all()
	if s.expect(4); os.Remove(stray) == nil {
		t.Error("a stray file was kept")
	}
}

func TestAnIncompleteFetchIsNeverServed(t *testing.T) {
	s := open(t, t.TempDir())
	r := s.request("a", Held)
	r.Fetch = func(_ context.Context, _ []Piece, file io.WriterAt) error {
		_, err := file.WriteAt(contentOf("a")[:pieceBytes/2], 0)
		return err
	}
	if _, err := s.Get(t.Context(), r); !fault.Is(err, fault.Corrupt) {
		t.Fatal(err)
	}
	s.read("a")
	s.expect(1)
	if _, err := s.Add(t.Context(), "b", 1, func(path string) error { return errors.Join(os.WriteFile(path, nil, 0o600), io.EOF) }); err == nil || s.Find(t.Context(), "b") != nil {
		t.Fatal("an entry that was not built is there")
	}
}

func TestHeldLeasesLeaveRoomForBriefOnes(t *testing.T) {
	s := open(t, t.TempDir())
	var err error
	for i := 0; err == nil; i++ {
		_, err = s.Get(t.Context(), s.request(fmt.Sprint("held", i), Held))
	}
	if !errors.Is(err, ErrCrowded) {
		t.Fatal(err)
	}
	var readers sync.WaitGroup
	for i := range 40 {
		readers.Go(func() { s.read(fmt.Sprint("brief", i)) })
	}
	readers.Wait()
}

func TestTheCacheGivesWayOnAFullDisk(t *testing.T) {
	s := open(t, t.TempDir())
	for i := range 10 {
		s.read(fmt.Sprint(i))
	}
	s.CheckRoom = func() error {
		if s.Used() > 3*pieceBytes {
			return io.ErrShortWrite
		}
		return nil
	}
	if s.GiveWay() != nil || s.Used() > 3*pieceBytes || s.Used() == 0 {
		t.Fatalf("%d bytes are left", s.Used())
	}
}

package commitlog

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/disk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func record(commit uint64) string { return fmt.Sprintf("record %02d", commit) }

// filled returns a log of nine records, three to a file.
func filled(t *testing.T) (vfs.FS, *Local) {
	fs := vfs.NewMem()
	must(t, fs.MkdirAll("log", 0o700))
	log, err := Open(fs, "log", 100)
	must(t, err)
	for commit := uint64(1); commit <= 9; commit++ {
		must(t, log.Append(commit, [][]byte{[]byte(record(commit))}))
	}
	if !slices.Equal(log.firsts, []uint64{1, 4, 7}) {
		t.Fatalf("the files start at %v", log.firsts)
	}
	return fs, log
}

func reread(t *testing.T, fs vfs.FS, after uint64) (log *Local, last uint64, err error) {
	log, err = Open(fs, "log", 100)
	must(t, err)
	last = after
	err = log.Read(after, func(data []byte) error {
		if last++; string(data) != record(last) {
			t.Fatalf("commit %d is %q", last, data)
		}
		return nil
	})
	return log, last, err
}

func damage(t *testing.T, fs vfs.FS, path string, commit uint64) {
	data, err := disk.ReadFile(fs, path)
	must(t, err)
	must(t, disk.WriteFile(fs, path, bytes.Replace(data, []byte(record(commit)), []byte("rEcord 00"), 1)))
}

func TestATornTailIsDroppedAndWrittenAgain(t *testing.T) {
	fs, log := filled(t)
	damage(t, fs, log.path(7), 9)
	log, last, err := reread(t, fs, 0)
	if err != nil || last != 8 {
		t.Fatalf("read up to %d, %v", last, err)
	}
	must(t, log.Append(9, [][]byte{[]byte(record(9)), []byte(record(10))}))
	if _, last, err = reread(t, fs, 2); err != nil || last != 10 {
		t.Fatalf("read up to %d, %v", last, err)
	}
}

func TestDamageBeforeTheTailIsAnError(t *testing.T) {
	for first, commit := range map[uint64]uint64{7: 8, 4: 6, 1: 1} {
		fs, log := filled(t)
		damage(t, fs, log.path(first), commit)
		if _, _, err := reread(t, fs, 0); !fault.Is(err, fault.Corrupt) {
			t.Errorf("damage to commit %d gave %v", commit, err)
		}
	}
}

func TestTrimKeepsEveryLaterRecord(t *testing.T) {
	fs, log := filled(t)
	must(t, log.Trim(5))
	if _, last, err := reread(t, fs, 5); err != nil || last != 9 {
		t.Fatalf("read up to %d, %v", last, err)
	}
	if _, _, err := reread(t, fs, 2); !fault.Is(err, fault.Corrupt) {
		t.Fatalf("reading what was trimmed gave %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add((&Record{Commit: 1, Definition: &catalog.Change{CreateDatabase: "d"}}).Append(nil))
	f.Add((&Record{Commit: 2, Writes: []Write{
		{Table: 3, Changes: []Change{{"key", Image{1, "a"}, Image{2, "b"}}}}, {Table: 4, Load: &Load{Segment: "L", Files: [][]string{{"f"}}}},
	}}).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(decoded.Append(nil))
		if err != nil || !reflect.DeepEqual(again.Append(nil), decoded.Append(nil)) {
			t.Fatalf("%+v came back as %+v, %v", decoded, again, err)
		}
	})
}

package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// LogFormat is that of the saved query log.
var LogFormat = disk.Format{Name: "query log", Version: 1}

// Entry is a statement that has ended.
type Entry struct {
	// Server, Connection and Number identify it. The first is when the server started.
	Server     int64         `json:"server"`
	Connection uint32        `json:"connection"`
	Number     int64         `json:"number"`
	Started    time.Time     `json:"started"`
	Took       time.Duration `json:"took"`
	Queued     time.Duration `json:"queued,omitempty"`
	User       string        `json:"user"`
	Account    uint64        `json:"account"`
	Host       string        `json:"host"`
	Database   string        `json:"database,omitempty"`
	Group      string        `json:"group,omitempty"`
	Statement  string        `json:"statement"`
	Rows       int64         `json:"rows,omitempty"`
	Code       uint16        `json:"code,omitempty"`
	Error      string        `json:"error,omitempty"`

	Tables []catalog.Name `json:"tables,omitempty"`
	Cubes  []catalog.Name `json:"cubes,omitempty"`
	// Warehouse is set if compute nodes have had a part in it.
	Warehouse  string     `json:"warehouse,omitempty"`
	Partitions string     `json:"partitions,omitempty"`
	External   []External `json:"external,omitempty"`
	// Reads are the scans of partitioned tables, until someone needs them as Partitions.
	Reads []Read `json:"-"`
}

// External is an external table that a statement has read.
type External struct {
	Catalog string `json:"catalog"`
	catalog.Name
	Partitions string `json:"partitions,omitempty"`
}

// NoteExternal adds such a table, with the names of some of its partitions in order.
func (e *Entry) NoteExternal(in string, table catalog.Name, partitions []string) {
	var names []string
	for _, name := range partitions {
		if name != "" {
			names = append(names, in+"."+table.Database+"."+table.Name+"."+name)
		}
	}
	e.External = append(e.External, External{in, table, ListOf(names)})
}

// ListOf spells the first of some partitions.
func ListOf(partitions []string) string {
	const most = 100
	if len(partitions) > most {
		partitions = append(partitions[:most:most], fmt.Sprintf("and %d more", len(partitions)-most))
	}
	return strings.Join(partitions, ",")
}

// Read is a scan of a table whose row ids were then all below EndID.
type Read struct {
	plan.Read
	EndID int64
}

// ID names a statement, in the form of a UUID.
func (e *Entry) ID() string {
	return fmt.Sprintf("%08x-%04x-%04x-0000-%012x", uint32(e.Server), e.Connection>>16, uint16(e.Connection), e.Number)
}

func (e *Entry) bytes() int64 {
	external := 0
	for _, table := range e.External {
		external += 96 + len(table.Partitions)
	}
	return int64(320 + external + len(e.Statement) + len(e.Error) + len(e.Partitions) + 32*(len(e.Tables)+len(e.Cubes)) + 2048*len(e.Reads))
}

// Log keeps the latest statements. The quick ones have a list of their own, so that a flood of them pushes out no others.
type Log struct {
	// Bytes bounds the two lists together.
	Bytes int64

	mutex        sync.Mutex
	quick, other entries
	unsaved      bool
}

// entries is a ring, oldest first, that grows until it has its share of the bytes.
type entries struct {
	ring         []Entry
	first, count int
	bytes        int64
}

func (l *entries) at(i int) *Entry { return &l.ring[(l.first+i)%len(l.ring)] }

func (l *entries) add(entry *Entry, most int64) {
	for l.bytes += entry.bytes(); l.bytes > most && l.count > 0; l.first, l.count = l.first+1, l.count-1 {
		l.bytes -= l.at(0).bytes()
		*l.at(0) = Entry{}
	}
	if l.count == len(l.ring) {
		l.ring, l.first = l.appendTo(make([]Entry, 0, l.count+l.count/4+16)), 0
		l.ring = l.ring[:cap(l.ring)]
	}
	*l.at(l.count), l.count = *entry, l.count+1
}

func (l *entries) appendTo(list []Entry) []Entry {
	for i := range l.count {
		list = append(list, *l.at(i))
	}
	return list
}

// Add notes a statement.
func (l *Log) Add(entry *Entry, quick bool) {
	const quickShare = 8
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if quick {
		l.quick.add(entry, l.Bytes/quickShare)
	} else {
		l.other.add(entry, l.Bytes-l.Bytes/quickShare)
		l.unsaved = true
	}
}

// Namer names the partitions of some reads.
type Namer func(reads []Read) (string, error)

// Entries lists the statements by when they started.
func (l *Log) Entries(name Namer) ([]Entry, error) {
	quick, err := l.settled(&l.quick, name)
	other, otherErr := l.settled(&l.other, name)
	all := append(other, quick...)
	slices.SortStableFunc(all, func(a, b Entry) int { return a.Started.Compare(b.Started) })
	return all, errors.Join(err, otherErr)
}

// settled returns a list with its partitions named. No statement waits for that.
func (l *Log) settled(from *entries, name Namer) (_ []Entry, err error) {
	l.mutex.Lock()
	list := from.appendTo(nil)
	l.mutex.Unlock()
	named := map[*Read]string{}
	for i := range list {
		if entry := &list[i]; entry.Reads != nil {
			if entry.Partitions, err = name(entry.Reads); err != nil {
				return nil, err
			}
			named[&entry.Reads[0]] = entry.Partitions
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for i := 0; i < from.count && len(named) > 0; i++ {
		if entry := from.at(i); entry.Reads != nil {
			if partitions, found := named[&entry.Reads[0]]; found {
				from.bytes -= entry.bytes()
				entry.Partitions, entry.Reads = partitions, nil
				from.bytes += entry.bytes()
			}
		}
	}
	return list, nil
}

// Save writes the statements that were not quick to a file, if there are new ones.
func (l *Log) Save(files vfs.FS, path string, name Namer) error {
	l.mutex.Lock()
	unsaved := l.unsaved
	l.unsaved = false
	l.mutex.Unlock()
	if !unsaved {
		return nil
	}
	list, err := l.settled(&l.other, name)
	if err != nil {
		return err
	}
	content, _ := json.Marshal(list) // nothing in an entry can fail
	return disk.WriteFile(files, path, LogFormat.Seal(content))
}

// Restore reads what Save wrote, if it ever did.
func (l *Log) Restore(files vfs.FS, path string) error {
	content, err := disk.ReadFile(files, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var list []Entry
	if err == nil {
		content, _, err = LogFormat.Unseal(content)
	}
	if err == nil {
		err = json.Unmarshal(content, &list)
	}
	for i := range list {
		l.Add(&list[i], false)
	}
	l.unsaved = false
	return err
}

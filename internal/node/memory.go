package node

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const (
	// MinMemoryBytes is the least memory that a server can work in.
	MinMemoryBytes = 256 << 20
	// programBytes is what the code and an idle server take.
	programBytes = 168 << 20
)

// DefaultMemoryBytes returns four fifths of the memory of the container or machine.
func DefaultMemoryBytes() int64 {
	total, _ := memlimit.FromSystem()
	if container, err := memlimit.FromCgroup(); err == nil && (total == 0 || container < total) {
		total = container
	}
	return max(int64(total/5*4), MinMemoryBytes)
}

// Budget divides the memory limit. What the shares leave is for
// what the executor allocates outside its own accounts.
type Budget struct {
	Bytes       int64
	EngineBytes int64
	HeapBytes   int64
	// The cubes, the query log and the store's buffers are part of the heap.
	CubeBytes, QueryLogBytes int64
	Store                    txn.Limits
	Lake                     lake.Limits
	// AuditFileBytes is the size of a file of the audit trail, of which its table reads four.
	AuditFileBytes int64
	// StatementBytes is small beside the heap, because a parsed statement is many times its text.
	StatementBytes int
}

// NewBudget divides a limit.
func NewBudget(limit int64) Budget {
	shared := limit - programBytes
	return Budget{
		Bytes:          limit,
		EngineBytes:    shared / 2,
		HeapBytes:      shared / 4,
		CubeBytes:      shared / 8,
		QueryLogBytes:  min(shared/128, 8<<20),
		AuditFileBytes: min(shared/256, 4<<20),
		StatementBytes: int(min(limit/128, 32<<20)),
		Lake:           lake.Limits{FileBytes: 512 << 20, GroupBytes: min(shared/32/int64(cores), 64<<20) + 1<<20, CopyRows: 8192, Footers: int(min(shared>>22, 4096))},
		Store: txn.Limits{
			CacheBytes:         min(shared/10, 512<<20),
			RecordBytes:        min(shared/64, 64<<20),
			BacklogBytes:       min(shared/64, 64<<20),
			CheckpointBytes:    min(shared/16, 128<<20),
			DeadRows:           4096,
			CompactionInterval: 5 * time.Second,
		},
	}
}

// TuneRuntime sets up the runtimes of Go and C for a process that runs one node.
func TuneRuntime(budget Budget, takesWrites bool) {
	debug.SetMemoryLimit(budget.HeapBytes)
	debug.SetGCPercent(400)
	engine.LimitArenas(cores)
	// The executor's threads call into Go for each vector that they scan, and each
	// call holds a processor. Without spare ones, writes would queue behind scans.
	if runtime.GOMAXPROCS(cores + 1); takesWrites {
		runtime.GOMAXPROCS(2*cores + 2)
	}
}

// watchMemory is the last defence against what the executor allocates outside its accounts. Nothing says which
// statement did, so all that use it fail, before the system would kill the server. It needs Linux, and ends with ctx.
func watchMemory(ctx context.Context, shed func(cause error) int, logger *slog.Logger, limit int64) {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for alarm := limit; ctx.Err() == nil; <-ticker.C {
		var size, resident, shared int64
		pages, _ := os.ReadFile("/proc/self/statm")
		if _, err := fmt.Sscan(string(pages), &size, &resident, &shared); err != nil {
			return
		}
		used := (resident - shared) * int64(os.Getpagesize())
		if used > alarm+limit/16 && shed(fault.New(fault.OutOfMemory, "the process went past its --memory-limit while the statement ran")) > 0 {
			logger.Warn("statements were cancelled for memory", "bytes", used)
			alarm = used // an allocator may keep what was freed
		}
		alarm = max(limit, min(alarm, used))
	}
}

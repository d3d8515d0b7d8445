package node

import (
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/freshetdb/freshet/internal/store/txn"
)

// MinMemoryBytes is the least memory that a server can work in.
const MinMemoryBytes = 256 << 20

// DefaultMemoryBytes returns four fifths of the memory of the container or machine.
func DefaultMemoryBytes() int64 {
	total, _ := memlimit.FromSystem()
	if container, err := memlimit.FromCgroup(); err == nil && (total == 0 || container < total) {
		total = container
	}
	return max(int64(total/5*4), MinMemoryBytes)
}

// Budget divides the memory limit. What the shares leave is for the program's
// code and for what the executor allocates outside its own accounts.
type Budget struct {
	EngineBytes int64
	HeapBytes   int64
	// CubeBytes, for each cube, and the store's buffers are part of the heap.
	CubeBytes int64
	Store     txn.Limits
}

// NewBudget divides a limit.
func NewBudget(limit int64) Budget {
	shared := limit - MinMemoryBytes/4
	return Budget{
		EngineBytes: shared / 2,
		HeapBytes:   shared / 4,
		CubeBytes:   shared / 64,
		Store: txn.Limits{
			CacheBytes:      min(shared/10, 512<<20),
			RecordBytes:     min(shared/64, 64<<20),
			BacklogBytes:    min(shared/64, 64<<20),
			CheckpointBytes: min(shared/16, 128<<20),
		},
	}
}

// TuneRuntime sets up Go's runtime for a process that runs one node.
func TuneRuntime(budget Budget) {
	debug.SetMemoryLimit(budget.HeapBytes)
	debug.SetGCPercent(400)
	// The executor's threads call into Go for each vector that they scan, and each
	// call holds a processor. Without spare ones, writes would queue behind scans.
	runtime.GOMAXPROCS(2*runtime.GOMAXPROCS(0) + 2)
}

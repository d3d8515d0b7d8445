package session

import (
	"math"
	"sync"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

// numbers are the AUTO_INCREMENT numbers of one statement. If it starts again, it uses the same ones, and so leaves no gap.
type numbers struct {
	// mutex is for the executor's threads.
	mutex sync.Mutex
	table catalog.ID
	// used and spare are ascending ranges [first, last].
	used, spare [][2]int64
	// given is the last number that a row brought along.
	given int64
}

func (n *numbers) restart() { n.used, n.spare = nil, append(n.used, n.spare...) }

// first returns the first number that the statement made; 0 if it made none.
func (n *numbers) first() int64 {
	if len(n.used) == 0 {
		return 0
	}
	return n.used[0][0]
}

// Number implements bind.Session.
func (r *run) Number(table *catalog.Table, given types.Value) (types.Value, error) {
	n, stored := &r.numbers, r.transaction.Snapshot().Table(table.ID)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.table != table.ID {
		n.table, n.used, n.spare = table.ID, nil, nil
	}
	if given.Valid {
		if n.given = given.Int(); given.Num.Cmp(types.Int128Of(math.MaxInt64)) > 0 {
			n.given = math.MaxInt64
		}
		stored.NoteNumber(n.given)
		return given, nil
	}
	var next int64
	if len(n.spare) > 0 {
		if next, n.spare[0][0] = n.spare[0][0], n.spare[0][0]+1; next == n.spare[0][1] {
			n.spare = n.spare[1:]
		}
	} else if fresh, ok := stored.Number(); ok {
		next = fresh
	} else {
		return given, fault.New(fault.OutOfRange, "the AUTO_INCREMENT of %s has run out of numbers", table.Name)
	}
	if last := len(n.used) - 1; last >= 0 && n.used[last][1]+1 == next {
		n.used[last][1] = next
	} else {
		n.used = append(n.used, [2]int64{next, next})
	}
	return types.NewInt(next), nil
}

// NextNumber implements bind.Session.
func (r *run) NextNumber(table *catalog.Table) int64 {
	return r.transaction.Snapshot().Table(table.ID).NextNumber()
}

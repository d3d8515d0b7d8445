package replica

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Notice starts the key of a mark that Hooks.Defined is to hear of.
const Notice = commitlog.Passing + "notice "

// Receipt is how a follower finds out, from the log, what has become of a statement whose answer was lost. The leader commits a mark under its Key.
type Receipt struct {
	Key     string
	replica *Replica
	value   chan string
}

// Expect returns a receipt, which must be closed.
func (r *Replica) Expect() *Receipt {
	receipt := &Receipt{commitlog.Passing + rand.Text(), r, make(chan string, 1)}
	r.awaited.Store(receipt.Key, receipt)
	return receipt
}

// Close forgets it.
func (r *Receipt) Close() { r.replica.awaited.Delete(r.Key) }

// ErrUnknown is the failure of a statement whose leader was lost, if the log does not tell.
var ErrUnknown = fault.New(fault.Unavailable, "the leader was lost, and the statement may or may not have committed")

// Settle returns the mark's value; "" once a term has ended without it.
func (r *Receipt) Settle(ctx context.Context, term *Term) (value string, err error) {
	err = r.replica.persist(ctx, func() error {
		goesOn := term.Err() == nil
		if err := r.replica.Sync(ctx, false); err != nil {
			return err
		}
		select {
		case value = <-r.value:
		default:
			if goesOn {
				return ErrUnknown
			}
		}
		return nil
	})
	if err != nil {
		return "", ErrUnknown
	}
	return value, nil
}

// Followed implements txn.Shared.
func (r *Replica) Followed(record *commitlog.Record) {
	tells := record.Definition != nil
	for _, mark := range record.Marks {
		if receipt, awaited := r.awaited.LoadAndDelete(mark.Key); awaited {
			receipt.(*Receipt).value <- mark.Value
		}
		tells = tells || strings.HasPrefix(mark.Key, Notice)
	}
	if tells {
		r.defined(record)
	}
}

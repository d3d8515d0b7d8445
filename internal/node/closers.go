package node

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// closers undo the steps of a start, in reverse.
type closers []func() error

// Close ends all that was started.
func (c *closers) Close() error {
	var errs []error
	for _, closer := range slices.Backward(*c) {
		errs = append(errs, closer())
	}
	*c = nil
	return errors.Join(errs...)
}

func (c *closers) onClose(step func()) {
	*c = append(*c, func() error { step(); return nil })
}

// background runs a job until the close.
func (c *closers) background(job func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	c.onClose(func() { stop(); running.Wait() })
}

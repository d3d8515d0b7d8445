// Package wait sleeps as long as a context lasts.
package wait

import (
	"context"
	"time"
)

// For sleeps, and reports whether ctx goes on.
func For(ctx context.Context, duration time.Duration) bool { return ForOr(ctx, duration, nil) }

// ForOr is For, which a signal cuts short.
func ForOr(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

package engine

import (
	"testing"

	"github.com/freshetdb/freshet/internal/fault"
)

// A writer waits out a lack of memory, and so must know it in each form.
func TestALackOfMemoryIsKnownInsideOtherFailures(t *testing.T) {
	for _, message := range []string{
		"TransactionContext Error: Failed to commit: could not allocate block of size 4.0 KiB (128.9 MiB/124.0 MiB used)",
		"TransactionContext Error: Failed to commit: failed to pin block of size 256.0 KiB (128.9 MiB/124.0 MiB used)",
		"TransactionContext Error: Failed to commit: failed to allocate data of size 32.0 KiB (128.9 MiB/124.0 MiB used)",
	} {
		if err := translate(message); !fault.Is(err, fault.OutOfMemory) {
			t.Errorf("%q gave %v", message, err)
		}
	}
}

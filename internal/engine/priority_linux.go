package engine

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// At this niceness a scan keeps a tenth of a processor that writes would fill.
	niceness = 10
	// From Linux 6.12 on, a thread that wakes with a shorter time slice goes first.
	timeSlice = 20 * time.Millisecond
)

// lowerPriority acts on the calling thread. A sandbox that refuses costs only latency.
func lowerPriority() {
	if attributes, err := unix.SchedGetAttr(0, 0); err == nil {
		attributes.Nice, attributes.Runtime = min(attributes.Nice+niceness, 19), uint64(timeSlice)
		_ = unix.SchedSetAttr(0, attributes, 0)
	}
}

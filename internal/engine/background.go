package engine

import (
	"runtime"
	"time"
)

// threadIdleTime is how long a background thread waits for more work before it ends.
const threadIdleTime = 10 * time.Second

// background runs the executor's work on threads of low priority, so that writes do not wait behind scans.
// They are threads of their own, since no ordinary user may raise a priority again. Those that DuckDB starts inherit it.
type background chan func()

func (b background) run(work func()) {
	done := make(chan struct{})
	job := func() {
		defer close(done)
		work()
	}
	select {
	case b <- job:
	default:
		go b.serve(job)
	}
	<-done
}

func (b background) serve(job func()) {
	runtime.LockOSThread() // and so the thread ends with the goroutine
	lowerPriority()
	idle := time.NewTimer(threadIdleTime)
	defer idle.Stop()
	for {
		job()
		idle.Reset(threadIdleTime)
		select {
		case job = <-b:
		case <-idle.C:
			return
		}
	}
}

// Yield has the executor give way for the next second. Without cause it does not, as handing work over costs a few percent.
func (e *Engine) Yield(now time.Time) { e.yieldUntil.Store(now.Add(time.Second).UnixMicro()) }

func (e *Engine) work(job func()) {
	if time.Now().UnixMicro() < e.yieldUntil.Load() {
		e.background.run(job)
	} else {
		job()
	}
}

//go:build !linux

package engine

// lowerPriority does nothing where a priority is the whole process's.
func lowerPriority() {}

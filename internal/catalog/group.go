package catalog

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
)

// DefaultGroup has the statements that no classifier matches. It exists without being declared.
const DefaultGroup = "default_wg"

// ResourceGroup limits the statements that its classifiers match.
type ResourceGroup struct {
	Name        string       `json:"name"`
	Classifiers []Classifier `json:"classifiers,omitempty"`
	// Properties are as they were declared, and Limits what they come to.
	Properties map[string]string `json:"properties,omitempty"`
	Limits     Limits            `json:"limits"`
	// Version counts the group's definitions, and LastID its classifiers.
	Version int   `json:"version"`
	LastID  int64 `json:"lastId,omitempty"`
}

// Limits are those of a resource group. Zero is no limit, but for Queue.
type Limits struct {
	// Concurrency statements run at once, and Queue more wait for up to QueueTime.
	Concurrency int64         `json:"concurrency,omitempty"`
	Queue       int64         `json:"queue,omitempty"`
	QueueTime   time.Duration `json:"queueTime,omitempty"`
	// MemoryShare is the group's part of the executor's memory. The others are for one statement.
	MemoryShare float64       `json:"memoryShare,omitempty"`
	MemoryBytes int64         `json:"memoryBytes,omitempty"`
	Time        time.Duration `json:"time,omitempty"`
	ScanRows    int64         `json:"scanRows,omitempty"`
}

// QueueLimits are those of a group that does not set its own.
var QueueLimits = Limits{Queue: 1024, QueueTime: 5 * time.Minute}

// Classifier matches the statements that meet all of its conditions.
type Classifier struct {
	ID   int64  `json:"id"`
	User string `json:"user,omitempty"`
	Role string `json:"role,omitempty"`
	// Kinds has SELECT, INSERT or both. INSERT stands for any write.
	Kinds     []string     `json:"kinds,omitempty"`
	Source    netip.Prefix `json:"source,omitzero"`
	Databases []string     `json:"databases,omitempty"`
}

var undeclaredGroup = &ResourceGroup{Name: DefaultGroup, Limits: QueueLimits}

// Group finds a resource group.
func (c *Catalog) Group(name string) (*ResourceGroup, error) {
	switch group := c.Groups[name]; {
	case group != nil:
		return group, nil
	case name == DefaultGroup:
		return undeclaredGroup, nil
	}
	return nil, fault.New(fault.Invalid, "the resource group '%s' does not exist", name)
}

func (c *Catalog) putGroup(group *ResourceGroup) error {
	if group.Version != cmp.Or(c.Groups[group.Name], undeclaredGroup).Version+1 {
		return fault.New(fault.Conflict, "the resource group '%s' was changed meanwhile", group.Name)
	}
	c.Groups = with(c.Groups, group.Name, group)
	return nil
}

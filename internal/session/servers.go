package session

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/cluster"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// In a cluster, the bits of a session's id above serverShift are the number of its server.
const serverShift = 24

const (
	// KillKind is that of the call which passes a KILL on.
	KillKind      = "kill"
	refreshNotice = replica.Notice + "refresh"
)

func (s *Service) newID() uint32 {
	for {
		id := s.lastID.Add(1)
		if s.Replica != nil {
			id = s.Replica.Own().Number<<serverShift | id%(1<<serverShift)
		}
		if _, taken := s.sessions.Load(id); !taken {
			return id
		}
	}
}

// Servers lists those of the cluster, or else just this one.
func (s *Service) Servers() []replica.Server {
	if s.Replica != nil {
		return s.Replica.Servers()
	}
	own := s.Own
	own.Progress, own.Alive, own.Leads = s.Store.Progress(), true, true
	return []replica.Server{own}
}

type killing struct {
	plan.Kill
	By *who
}

// killAnywhere is kill on the server that has the connection.
func (s *Service) killAnywhere(ctx context.Context, kill *plan.Kill, by *auth.Rights) error {
	others := s.Replica.Others()
	if at := slices.IndexFunc(others, func(other replica.Server) bool { return int64(other.Number) == kill.Connection>>serverShift }); at >= 0 {
		return s.Replica.Peers.Call(ctx, others[at].Peer, KillKind, killing{*kill, whoHas(by)}, nil)
	}
	return s.kill(kill.Connection, kill.QueryOnly, by)
}

// HandleKill is the cluster.Handler of KillKind.
func (s *Service) HandleKill(ctx context.Context, read func(any) error, _ cluster.Send) error {
	var asked killing
	if err := read(&asked); err != nil {
		return err
	} else if err := s.Replica.Sync(ctx, false); err != nil {
		return err
	}
	return s.kill(asked.Connection, asked.QueryOnly, asked.By.rights(s.Accounts()))
}

// announce has the other servers refresh an external table too.
func (s *Service) announce(refresh *plan.Refresh) error {
	if s.Replica == nil {
		return nil
	}
	value, _ := json.Marshal(refresh) // strings cannot fail
	return s.Store.Mark(commitlog.Mark{Key: refreshNotice, Value: string(value)})
}

// Defined does on a follower what the leader's statement has done there.
func (s *Service) Defined(record *commitlog.Record) {
	if change := record.Definition; change != nil {
		s.Cubes.Follow()
		if len(change.Steps) > 0 {
			s.afterDefinition(s.Replica.Life, change.Steps[0], 0)
		}
	}
	for _, mark := range record.Marks {
		var refresh plan.Refresh
		if mark.Key == refreshNotice && json.Unmarshal([]byte(mark.Value), &refresh) == nil {
			if one, err := s.Keeper.Named(refresh.Catalog); err == nil {
				one.Expire(refresh.Table)
			}
		}
	}
}

// afterDefinition brings what is not in the store up to date with a change, which the session of an id has made.
func (s *Service) afterDefinition(ctx context.Context, step *catalog.Change, by uint32) {
	switch {
	case step.Accounts != nil && step.Accounts.Drop != nil:
		s.disconnectDropped(by)
	case step.PutJob != nil:
		s.followJobs()
	case step.Connect != nil:
		s.Keeper.Changed(ctx, step.Connect)
	}
}

// Lead readies a server for writes, as after a crash. No statement may be writing.
func (s *Service) Lead() error {
	s.emptyBin(true)
	return s.Loads.Restore()
}

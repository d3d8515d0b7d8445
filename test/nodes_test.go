package test

import (
	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

func clustered(config *node.Config) { config.ClusterToken = rig.Token }

// join starts a process that is a compute node or a cache node.
func (s *server) join(kind string, flags ...string) *rig.Process {
	process, err := rig.Join(rig.NodeCommand(binary(s.t), kind, s.URL, s.t.TempDir(), append([]string{"--memory-limit=1GiB"}, flags...)...))
	check(s.t, err)
	s.t.Cleanup(process.Kill)
	return process
}

// scale gives the default warehouse so many nodes.
func (s *server) scale(count int, flags ...string) {
	for len(s.nodes) < count {
		s.nodes = append(s.nodes, s.join("compute", flags...))
	}
	for _, process := range s.nodes[count:] {
		check(s.t, process.Stop())
	}
	s.nodes = s.nodes[:count]
}

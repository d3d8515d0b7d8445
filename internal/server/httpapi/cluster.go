package httpapi

import (
	"net"
	"net/http"
	"strings"

	"github.com/freshetdb/freshet/internal/cluster"
)

// beatRoute is for nodes, which have the cluster's token and no user.
const beatRoute = "POST " + cluster.BeatPath

func (a *API) beat(w http.ResponseWriter, r *http.Request, _ caller) error {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	reply, err := a.service.Hear(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), host, func(beat *cluster.Beat) error {
		return a.readJSON(w, r, "that of a node of the same release", beat)
	})
	if err == nil {
		writeJSON(w, http.StatusOK, reply)
	}
	return err
}

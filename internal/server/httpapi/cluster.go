package httpapi

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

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

// isLeaders reports whether a follower passes a request on. What it serves itself needs only the store.
func isLeaders(r *http.Request) bool {
	return !isIceberg(r) && !slices.Contains([]string{healthRoute, beatRoute, describeRoute, queryRoute, openRoute, closeRoute, tokenRoute}, r.Pattern)
}

// pass has the leader answer, which checks the request as it does any.
func (a *API) pass(w http.ResponseWriter, r *http.Request) (failure error) {
	control := http.NewResponseController(w)
	_, _ = control.SetReadDeadline(time.Time{}), control.EnableFullDuplex() // the leader has its limits
	proxy := httputil.ReverseProxy{
		Transport: a.ToLeader, ErrorLog: slog.NewLogLogger(a.logger.Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.RawQuery = r.URL.RawQuery
			a.service.Replica.Peers.Secret.Vouch(p.Out.Header, a.hostOf(r))
		},
	}
	proxy.ServeHTTP(w, r)
	return failure
}

// hostOf returns the client's address, also if another server has passed its request on.
func (a *API) hostOf(r *http.Request) string {
	if proof := r.Header.Get(cluster.ProofHeader); proof != "" && a.service.CheckNode(proof) == nil {
		return r.Header.Get(cluster.ClientHeader)
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

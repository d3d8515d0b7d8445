// Package cluster joins compute and cache nodes to a server: who they are, how they call each other, and which of them caches a file.
package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/types"
)

// Secret is what follows from the cluster's token, which itself is never sent.
type Secret struct {
	// Proof goes with each request.
	Proof string
	// Key is the secret key of a cluster that is given none.
	Key   string
	vault *auth.Vault
}

// NewSecret returns that of a token; nil for none. Space around a token, as a file leaves it, does not count.
func NewSecret(token string) (*Secret, error) {
	if token = strings.TrimSpace(token); token == "" {
		return nil, nil
	}
	derive := func(purpose string) string {
		mac := hmac.New(sha256.New, []byte(token))
		mac.Write([]byte(purpose))
		return hex.EncodeToString(mac.Sum(nil))
	}
	vault, err := auth.NewVault("cluster " + token)
	return &Secret{derive("freshet cluster"), derive("freshet secret key"), vault}, err
}

// A request that a node passes on has its proof, and the address of its client.
const (
	ProofHeader  = "X-Freshet-Node"
	ClientHeader = "X-Freshet-Client"
)

// Vouch sets those.
func (s *Secret) Vouch(header http.Header, client string) {
	header.Set(ProofHeader, s.Proof)
	header.Set(ClientHeader, client)
}

// Check fails unless a proof is of the same token.
func (s *Secret) Check(proof string) error {
	if s == nil {
		return fault.New(fault.AccessDenied, "the server accepts no nodes; start it with FRESHET_CLUSTER_TOKEN")
	} else if !hmac.Equal([]byte(proof), []byte(s.Proof)) {
		return fault.New(fault.Unauthenticated, "FRESHET_CLUSTER_TOKEN is not the server's")
	}
	return nil
}

// wireValue is a types.Value, whose bytes need not be text.
type wireValue struct {
	Num   types.Int128 `json:"n,omitzero"`
	Bytes []byte       `json:"b,omitzero"`
	Valid bool         `json:"v,omitzero"`
}

// wireOptions keep a nil list apart from an empty one, and refuse what would arrive changed.
var wireOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false), jsontext.EscapeForHTML(false),
	json.WithMarshalers(json.MarshalToFunc(func(to *jsontext.Encoder, v types.Value) error {
		return json.MarshalEncode(to, wireValue{v.Num, []byte(v.Str), v.Valid})
	})),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(from *jsontext.Decoder, v *types.Value) error {
		var sent wireValue
		err := json.UnmarshalDecode(from, &sent)
		*v = types.Value{Num: sent.Num, Str: string(sent.Bytes), Valid: sent.Valid}
		return err
	})))

// Seal encrypts a request of a kind, since it may have the credentials of a store.
func (s *Secret) Seal(kind string, request any) ([]byte, error) {
	plain, err := json.Marshal(request, wireOptions)
	return s.vault.Seal(string(plain), kind), err
}

// Open undoes Seal.
func (s *Secret) Open(kind string, sealed []byte, request any) error {
	plain, err := s.vault.Open(sealed, kind)
	if err != nil {
		return fault.New(fault.Unauthenticated, "the request was not sealed with the cluster's token")
	}
	return json.Unmarshal([]byte(plain), request, wireOptions)
}
